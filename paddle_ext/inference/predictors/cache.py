"""Converted models on disk, shared by all of a user's processes and readable by nobody else.

An entry is one file, published by a rename. Two writers may race, and anyone may delete it at any
time, since its users hold it open or need it no longer. So there is no lock.
"""

from __future__ import annotations

import contextlib
import io
import os
import shutil
import tempfile
from pathlib import Path

MOST_BYTES = 2 << 30


def load(entry: Path) -> io.FileIO:
    """Raises OSError if it is missing. Its reader finds any damage."""
    with contextlib.suppress(OSError):  # the cache may be read-only
        os.utime(entry)
    return io.FileIO(entry)


def store(entry: Path, content: Path) -> None:
    """Raises OSError."""
    entry.parent.mkdir(parents=True, exist_ok=True)
    entry.parent.chmod(0o700)
    handle, draft = tempfile.mkstemp(prefix="draft", dir=entry.parent)
    try:
        os.close(handle)
        shutil.copyfile(content, draft)
        os.replace(draft, entry)
    finally:
        Path(draft).unlink(missing_ok=True)
    _evict(entry.parent, spared=entry)


def _evict(root: Path, spared: Path) -> None:
    """Deletes the entries that have gone unused for longest, until the cache fits."""
    facts = {path: path.stat() for path in root.iterdir()}
    total = sum(each.st_size for each in facts.values())
    for path in sorted(facts, key=lambda path: facts[path].st_mtime):
        if path.is_dir():  # as earlier releases stored their entries
            shutil.rmtree(path, ignore_errors=True)
        elif total > MOST_BYTES and path != spared:
            path.unlink(missing_ok=True)
            total -= facts[path].st_size
