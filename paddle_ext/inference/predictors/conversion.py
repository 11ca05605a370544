"""Finds a program's model in the cache, or has another process convert it.

A whole model becomes an exported file. Any other becomes a zip archive of some facts, and of the
files of its optimised form if it has one.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import io
import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path
from typing import Any

import paddle

from ..._native import engine
from ..._native.build import cache_dir
from ..._paddle import configs
from ...runtime import Session
from ..held import HeldFiles
from . import cache
from .source import SourceModel

FACTS, RESULT, NOTE = "facts.json", "result", "note"

_PACKAGE = Path(__file__).resolve().parents[2]
# With this process's own packages.
_START = f"""
import json, sys
sys.path[:] = json.loads(sys.argv[1])
from {__package__}.converter import main
main(**json.loads(sys.argv[2]))
"""


class Refusal(Exception):
    """The model must run as stock, and converting it again would not help."""


class Converted:
    """It has a session, or else facts: a "refusal", or the "graph" in its archive, or none at all
    if the source is already optimised.
    """

    def __init__(self, files: HeldFiles, origin: str) -> None:
        """Raises ValueError if the result is damaged."""
        self.session: Session | None = None
        self.facts: dict[str, Any] = {}
        path = files.path_of(RESULT)
        with path.open("rb") as file:
            is_archive = file.read(2) == b"PK"
        if not is_archive:
            self.session, self.summary = Session(path, threads=1), f"whole, on a session; {origin}"
            return
        self._files = files
        with self._archive() as archive:
            if archive.testzip():
                raise zipfile.BadZipFile
            self.facts = json.loads(archive.read(FACTS))
        self.summary = f"{self.facts.get('summary', 'already optimised')}; {origin}"

    @contextlib.contextmanager
    def _archive(self) -> Any:
        try:
            with zipfile.ZipFile(self._files.path_of(RESULT)) as archive:
                yield archive
        except Exception as error:  # zipfile has many, by the kind of damage
            raise ValueError("its converted form is damaged") from error

    def unpacked(self) -> HeldFiles:
        with self._archive() as archive:
            return HeldFiles.in_memory({name: archive.read(name) for name in archive.namelist()})


def converted(source: SourceModel, precision: str, takes_regions: bool = True) -> Converted:
    """Raises OSError for a failure that may be transient."""
    switches = configs.switches_of(source.config) if takes_regions else None
    request = {"graph_name": source.graph_name, "precision": precision, "switches": switches}
    if source.is_in_memory:  # it may have been decrypted, so it never reaches a disk
        return Converted(*_convert(source, request))
    key = hashlib.sha256(_our_version() + source.files.digest() + json.dumps(request).encode())
    entry = cache_dir() / "models" / f"{key.hexdigest()[:32]}.model"
    with contextlib.suppress(OSError, ValueError):
        return Converted(HeldFiles({RESULT: cache.load(entry)}), "from the cache")
    files, origin = _convert(source, request)
    if not source.is_unchanged():
        raise OSError("its files changed while it was being converted")
    with contextlib.suppress(OSError):  # as in a read-only image
        cache.store(entry, files.path_of(RESULT))
        files = HeldFiles({RESULT: cache.load(entry)})  # a file on disk takes no memory
    return Converted(files, origin)


@functools.cache
def _our_version() -> bytes:
    """All that could change a result: our sources, our engine, and the Paddle that read it."""
    digest = hashlib.sha256(paddle.__version__.encode())
    for path in [*sorted(_PACKAGE.rglob("*.py")), engine.library_path()]:
        digest.update(path.read_bytes())
    return digest.digest()


def _python() -> str:
    """In a server that embeds Python, such as uWSGI, ``sys.executable`` is the server itself."""
    choices = Path(sys.executable or ""), Path(sys.exec_prefix, "bin", "python3")
    for path in choices:
        if path.name.startswith("python") and path.is_file() and not getattr(sys, "frozen", False):
            return str(path)
    raise OSError("there is no Python to convert it in")


def _convert(source: SourceModel, request: dict[str, Any]) -> tuple[HeldFiles, str]:
    """In a new process: unlike a fork, that is safe whatever this one's threads are doing."""
    answer = HeldFiles.in_memory({RESULT: b"", NOTE: b""})
    descriptors = {"source": source.files.descriptors(), "answer": answer.descriptors()}
    paths = [*(path for path in sys.path if isinstance(path, str)), str(_PACKAGE.parent)]
    arguments = {**request, **descriptors, "parent": os.getpid()}
    with io.FileIO(os.memfd_create("errors"), "r+") as errors:
        subprocess.run(
            [_python(), "-Wignore", "-c", _START, json.dumps(paths), json.dumps(arguments)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=errors,
            pass_fds=[each for held in descriptors.values() for each in held.values()],
            check=False,  # a server may reap its children itself, and so hide their status
        )
        if note := answer.path_of(NOTE).read_text("utf-8"):
            return answer, note
        errors.seek(0)
        last_lines = errors.read().decode(errors="replace").strip().splitlines()[-1:]
    raise OSError(": ".join(["the process that was converting it ended early", *last_lines]))
