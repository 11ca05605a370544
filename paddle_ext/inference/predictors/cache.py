"""Optimised models on disk, shared by all of a user's processes and readable by nobody else.

An entry is a folder that is published by a rename, and lists its files' checksum. Its users hold
the files open, so anyone may delete it at any time, and nobody ever waits for a lock.
"""

from __future__ import annotations

import contextlib
import io
import json
import os
import shutil
import tempfile
import zlib
from pathlib import Path
from typing import Any, NamedTuple

from ..held import HeldFiles

MOST_BYTES = 2 << 30
_INDEX = "entry.json"


class Entry(NamedTuple):
    files: HeldFiles
    facts: dict[str, Any]

    def checksum(self) -> int:
        total = zlib.crc32(json.dumps(self.facts).encode())
        for _, content in self.files.contents():
            total = zlib.crc32(content, total)
        return total


def load(folder: Path) -> Entry | None:
    """None if it is missing or damaged."""
    try:
        checksum, facts = json.loads((folder / _INDEX).read_bytes())
        paths = [path for path in folder.iterdir() if path.name != _INDEX]
        entry = Entry(HeldFiles({path.name: io.FileIO(path) for path in paths}), facts)
        if entry.checksum() != checksum:
            return None
    except (OSError, TypeError, ValueError):
        return None
    with contextlib.suppress(OSError):  # the cache may be read-only
        os.utime(folder)
    return entry


def store(folder: Path, entry: Entry) -> None:
    """Raises OSError, as when another process has just stored the same."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    folder.parent.chmod(0o700)
    draft = Path(tempfile.mkdtemp(prefix="draft", dir=folder.parent))
    try:
        index = json.dumps([entry.checksum(), entry.facts]).encode()
        for name, content in [*entry.files.contents(), (_INDEX, index)]:
            (draft / name).touch(0o600)
            (draft / name).write_bytes(content)
        if not load(folder):
            shutil.rmtree(folder, ignore_errors=True)
        draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    _evict(folder.parent, spared=folder)


def _evict(root: Path, spared: Path) -> None:
    """Deletes the entries that have gone unused for longest, until the cache fits."""
    folders = sorted(filter(Path.is_dir, root.iterdir()), key=lambda folder: folder.stat().st_mtime)
    sizes = {folder: sum(path.stat().st_size for path in folder.iterdir()) for folder in folders}
    for folder in folders:
        if sum(sizes.values()) > MOST_BYTES and folder != spared:
            shutil.rmtree(folder, ignore_errors=True)
            del sizes[folder]
