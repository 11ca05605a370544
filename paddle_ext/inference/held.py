"""A model's files, held by their descriptors: they outlive their names, and may never touch a disk.

Paddle reads a model from a path, and tells its format by the suffix. So while it reads, a temporary
folder holds a link to each descriptor.
"""

from __future__ import annotations

import contextlib
import io
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from .._paddle import BUILDING_A_GRAPH


def _path_of(file: io.FileIO) -> Path:
    return Path(f"/proc/self/fd/{file.fileno()}")


class HeldFiles:
    def __init__(self, files: Mapping[str, io.FileIO]) -> None:
        self._files, self._folder = files, io.FileIO(os.devnull)

    def __del__(self) -> None:
        for file in (*self._files.values(), self._folder):
            file.close()

    @classmethod
    def in_memory(cls, contents: Mapping[str, bytes]) -> HeldFiles:
        files = {name: io.FileIO(os.memfd_create(name)) for name in contents}
        for name, content in contents.items():
            _path_of(files[name]).write_bytes(content)
        return cls(files)

    def contents(self) -> Iterator[tuple[str, bytes]]:
        return ((name, _path_of(self._files[name]).read_bytes()) for name in sorted(self._files))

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

    @contextlib.contextmanager
    def at_the_same_path(self) -> Iterator[Path]:
        """As ``linked``, for a predictor: each of its clones reads its path again."""
        with BUILDING_A_GRAPH, self.linked() as folder:
            handle = os.open(folder, os.O_RDONLY)
            os.dup2(handle, self._folder.fileno(), inheritable=False)
            os.close(handle)
            yield _path_of(self._folder)
