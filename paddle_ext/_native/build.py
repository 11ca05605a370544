"""Compiles C++ sources into a cached shared library through ``cpp_extension.load``."""

from __future__ import annotations

import hashlib
import json
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from . import _compat

SOURCE_SUFFIXES = (".cc", ".cpp", ".cxx")
HEADER_SUFFIXES = (".h", ".hh", ".hpp", ".inc")


class BuildError(RuntimeError):
    """The C++ sources could not be compiled."""


def cache_dir() -> Path:
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "paddle_ext")
    return Path(os.environ.get("PADDLE_EXT_CACHE_DIR") or user_cache).expanduser().absolute()


def files_in(root: Path, suffixes: Sequence[str] = SOURCE_SUFFIXES + HEADER_SUFFIXES) -> list[Path]:
    return sorted(path for path in root.rglob("*") if path.suffix in suffixes)


def load_arguments(root: Path, cflags: Sequence[str], ldflags: Sequence[str]) -> dict[str, Any]:
    """The arguments of ``cpp_extension.load`` that compile every source under ``root``."""
    return {
        "sources": [str(path) for path in files_in(root, SOURCE_SUFFIXES)],
        "extra_include_paths": [str(root)],
        "extra_cxx_cflags": list(cflags),
        "extra_ldflags": list(ldflags),
    }


def build(name: str, root: Path, cflags: Sequence[str], ldflags: Sequence[str] = ()) -> Path:
    """Returns the library for the sources under ``root``, compiling it unless it is cached."""
    library = cache_dir() / f"{name}-{_fingerprint(root, [*cflags, *ldflags])}.so"
    if library.exists():
        return library

    from filelock import FileLock  # slow to import, and only a cold start needs it

    try:
        library.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(library.with_suffix(".lock")):
            if not library.exists():
                _check_compiler()
                print(f"paddle_ext: compiling {name} once, into {library}", file=sys.stderr)
                _compile({"name": name, **load_arguments(root, cflags, ldflags)}, library)
    except OSError as error:
        raise BuildError(
            f"paddle_ext: cannot write {library}: {error}. "
            "Set PADDLE_EXT_CACHE_DIR to a folder that you can write to."
        ) from error
    return library


def _compiler() -> list[str]:
    return shlex.split(os.environ.get("CXX") or "g++")


def _fingerprint(root: Path, flags: Sequence[str]) -> str:
    """Covers all that a library depends on: one built for another Paddle loads, then crashes."""
    digest = hashlib.sha256()
    compiler = shutil.which(_compiler()[0])
    facts = [
        _compat.paddle_build(),
        platform.machine(),
        sys.implementation.cache_tag,
        flags,
        _compiler(),
        compiler and (os.path.realpath(compiler), os.path.getsize(compiler)),
        [os.environ.get(name) for name in ("CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS")],
    ]
    digest.update(repr(facts).encode())
    for path in files_in(root):
        digest.update(os.fsencode(path.relative_to(root)))
        digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()[:20]


def _check_compiler() -> None:
    if not shutil.which(_compiler()[0]):
        raise BuildError(
            f"paddle_ext: the C++ compiler {_compiler()[0]!r} was not found. "
            "Install g++ (apt install g++, or yum install gcc-c++), or set CXX to its path."
        )


def _compile(arguments: dict[str, Any], library: Path) -> None:
    name = arguments["name"]
    for left_by_killed_build in library.parent.glob(f"{library.stem}.build-*"):
        shutil.rmtree(left_by_killed_build, ignore_errors=True)
    with tempfile.TemporaryDirectory(prefix=f"{library.stem}.build-", dir=library.parent) as folder:
        # A child process keeps load's output, and its registration of the ops, to itself.
        child = subprocess.run(
            [sys.executable, str(Path(__file__).with_name("_build_child.py"))],
            input=json.dumps({**arguments, "build_directory": folder}),
            env=_child_environment(),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            check=False,
        )
        if child.returncode != 0:
            log = library.with_suffix(".log")
            log.write_text(child.stdout, encoding="utf-8")
            raise BuildError(
                f"paddle_ext: compiling {name} failed:\n{_cause(child.stdout)}\n"
                f"The full log is {log}"
            )
        # A rename is atomic, so a killed build never leaves half a library under the final name.
        os.replace(Path(folder, name, f"{name}.so"), library)


def _child_environment() -> dict[str, str]:
    compiler = shlex.join(_compiler())
    return {
        **os.environ,
        "CC": compiler,
        "CXX": compiler,
        "PYTHONPATH": os.pathsep.join(os.path.abspath(entry) for entry in sys.path),
        "CUSTOM_DEVICE_ROOT": "",  # compiling must not claim a device
        "LANGUAGE": "en",  # _cause reads the compiler's messages
    }


def _cause(output: str) -> str:
    """The compiler's own complaints. Paddle buries them, and reports a missing object file."""
    lines = output.splitlines()
    complaints = [line for line in lines if re.search(r": (fatal )?error: |\bld: ", line)]
    return "\n".join(complaints[:10] or lines[-10:])
