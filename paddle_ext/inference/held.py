"""A model's files, held by their descriptors: they outlive their names, and may never touch a disk.

Paddle reads a model from a path, and tells its format by the suffix. So while it reads, a temporary
folder holds a link to each descriptor.
"""

from __future__ import annotations

import contextlib
import hashlib
import io
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path


def _path_of(file: io.FileIO) -> Path:
    return Path(f"/proc/self/fd/{file.fileno()}")


class HeldFiles:
    def __init__(self, files: Mapping[str, io.FileIO]) -> None:
        self._files = files

    def __del__(self) -> None:
        for file in self._files.values():
            file.close()

    @classmethod
    def in_memory(cls, contents: Mapping[str, bytes]) -> HeldFiles:
        files = {name: io.FileIO(os.memfd_create(name)) for name in contents}
        for name, content in contents.items():
            _path_of(files[name]).write_bytes(content)
        return cls(files)

    def path_of(self, name: str) -> Path:
        return _path_of(self._files[name])

    def descriptors(self) -> dict[str, int]:
        return {name: file.fileno() for name, file in self._files.items()}

    def digest(self) -> bytes:
        digests = []
        for name in sorted(self._files):
            digests.append(digest := hashlib.sha256())
            with self.path_of(name).open("rb", buffering=0) as file:
                while block := file.read(1 << 18):
                    digest.update(block)
        return b"".join(digest.digest() for digest in digests)

    def stamps(self) -> list[tuple[int, int]]:
        """They change when a file is written to."""
        facts = (os.fstat(file.fileno()) for file in self._files.values())
        return [(each.st_size, each.st_mtime_ns) for each in facts]

    @contextlib.contextmanager
    def linked(self) -> Iterator[Path]:
        """Yields a folder that has them, for this process and its forks."""
        folder = Path(tempfile.mkdtemp())  # a TemporaryDirectory would go when a fork exits
        try:
            for name, file in self._files.items():
                (folder / name).symlink_to(_path_of(file))
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)
