"""Optimised models on disk, shared by all of a user's processes.

An entry is a folder that is published by a rename, and lists its files' checksums. Its users hold
a shared lock on it, which keeps it from being evicted.
"""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import shutil
import tempfile
import weakref
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

MOST_BYTES = 2 << 30
_INDEX = "entry.json"

# Writes files into an empty folder, and returns what else there is to remember.
Fill = Callable[[Path], Any]


class Entry:
    """Raises OSError or ValueError if the folder is missing or damaged."""

    def __init__(self, folder: Path) -> None:
        self.folder, handle = folder, os.open(folder, os.O_RDONLY)
        weakref.finalize(self, os.close, handle)
        fcntl.flock(handle, fcntl.LOCK_SH)
        index = json.loads((folder / _INDEX).read_bytes())
        if not isinstance(index, list) or index[:1] != [_checksum(folder, index[1:])]:
            raise ValueError(f"{folder} is damaged")
        self.facts = index[1]
        with contextlib.suppress(OSError):  # the cache may be read-only
            os.utime(folder)


def _checksum(folder: Path, facts: Any) -> int:
    total = zlib.crc32(json.dumps(facts).encode())
    for path in sorted(set(folder.iterdir()) - {folder / _INDEX}):
        total = zlib.crc32(path.read_bytes(), total)
    return total


def entry(root: Path, key: str, fill: Fill) -> Entry:
    """Raises OSError if it must be made, and cannot be written."""
    with contextlib.suppress(OSError, ValueError):
        return Entry(root / key)
    root.mkdir(parents=True, exist_ok=True)
    with (root / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with contextlib.suppress(OSError, ValueError):  # another process may have made it meanwhile
            return Entry(root / key)
        for leftover in (root / key, *root.glob("draft*")):
            shutil.rmtree(leftover, ignore_errors=True)
        with tempfile.TemporaryDirectory(prefix="draft", dir=root) as scratch:
            (draft := Path(scratch, key)).mkdir()
            facts = fill(draft)
            (draft / _INDEX).write_text(json.dumps([_checksum(draft, [facts]), facts]))
            draft.rename(root / key)
        made = Entry(root / key)
        _evict(root)
        return made


def _evict(root: Path) -> None:
    """Those that have gone unused for longest."""
    folders = sorted(filter(Path.is_dir, root.iterdir()), key=lambda folder: folder.stat().st_mtime)
    sizes = {folder: sum(path.stat().st_size for path in folder.iterdir()) for folder in folders}
    for folder in folders:
        if sum(sizes.values()) <= MOST_BYTES:
            return
        handle = os.open(folder, os.O_RDONLY)
        with contextlib.suppress(BlockingIOError):
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(folder)
            del sizes[folder]
        os.close(handle)
