"""Compiles a folder of C++ sources into a cached shared library, through Ninja.

The sources are mirrored into a workspace in the cache, where a file is rewritten only when its
content differs. Ninja then recompiles exactly what a change of content reaches.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

from .resources import usable_bytes, usable_cores

SOURCE_SUFFIXES = (".cc", ".cpp", ".cxx")
HEADER_SUFFIXES = (".h", ".hh", ".hpp", ".inc")
_COMPILER_VARIABLES = ("CPPFLAGS", "CFLAGS", "CXXFLAGS")
_DIGEST_BYTES = 32
_FEWER_COLLECTIONS = "--param ggc-min-heapsize=786432"  # g++ then seldom stops to free memory
_BYTES_A_COMPILER, _BYTES_FOR_PYTHON = 5 << 28, 1 << 29


class BuildError(RuntimeError):
    """The C++ sources could not be compiled."""


def cache_dir() -> Path:
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "paddle_ext")
    return Path(os.environ.get("PADDLE_EXT_CACHE_DIR") or user_cache).expanduser().absolute()


def read_sources(
    root: Path,
    folders: Iterable[str] = ("",),
    suffixes: Sequence[str] = SOURCE_SUFFIXES + HEADER_SUFFIXES,
) -> dict[Path, bytes]:
    """The text of each file under some of the root's folders, by its path from the root."""
    files = [path for folder in folders for path in sorted((root / folder).rglob("*"))]
    return {path.relative_to(root): path.read_bytes() for path in files if path.suffix in suffixes}


class Folder(NamedTuple):
    """How the sources in one top-level folder are compiled."""

    cflags: Sequence[str] = ()
    precompiled_header: str | None = None


class Host(NamedTuple):
    """What a library is compiled and linked against."""

    identity: str = ""  # differs between hosts whose libraries do not mix
    # For the compiler and the linker. They name local paths, so they are no part of the key.
    flags: Callable[[], tuple[list[str], list[str]]] = lambda: ([], [])


_NO_HOST = Host()


def build(
    name: str,
    sources: Mapping[Path, bytes],
    cflags: Sequence[str] = (),
    ldflags: Sequence[str] = (),
    folders: Mapping[str, Folder] = {},
    host: Host = _NO_HOST,
) -> Path:
    """Returns the library of these sources, compiling it unless it is cached."""
    if sys.platform != "linux":
        raise BuildError(f"paddle_ext: the ops need Linux, and this is {platform.system()}.")
    cflags, ldflags = [*_flags_in(*_COMPILER_VARIABLES), *cflags], [*_flags_in("LDFLAGS"), *ldflags]
    recipe = (platform.machine(), host.identity, cflags)
    content = [(str(path), hashlib.sha256(text).digest()) for path, text in sources.items()]
    # The compiler is left out, since a serving image has none.
    library = cache_dir() / f"{name}-{key_of(recipe, ldflags, folders, content)}/lib{name}.so"
    if _is_whole(library):
        return library

    import fcntl  # Linux only

    workspace = cache_dir() / f"{name}-{key_of(recipe, _compiler_identity())}.build"
    try:
        workspace.mkdir(parents=True, exist_ok=True)
        with (workspace / "lock").open("w") as lock, contextlib.ExitStack() as held:
            fcntl.flock(lock, fcntl.LOCK_EX)
            held.callback(fcntl.flock, lock, fcntl.LOCK_UN)  # a fork would keep it from closing
            if not _is_whole(library):
                print(f"paddle_ext: compiling {name} once, into {library}", file=sys.stderr)
                _mirror(sources, workspace / "source")
                _write_rules(workspace, list(sources), cflags, ldflags, folders, host)
                _run_ninja(name, workspace, lock)
                _publish(workspace / "library.so", library)
    except OSError as error:
        raise BuildError(
            f"paddle_ext: cannot write {library}: {error}. "
            "Set PADDLE_EXT_CACHE_DIR to a folder that you can write to."
        ) from error
    return library


def key_of(*facts: Any) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:20]


def _flags_in(*variables: str) -> list[str]:
    return [flag for name in variables for flag in shlex.split(os.environ.get(name, ""))]


def _compiler() -> list[str]:
    return _flags_in("CXX") or ["g++"]


def _compiler_identity() -> tuple[str, int]:
    path = shutil.which(_compiler()[0])
    if not path:
        raise BuildError(
            f"paddle_ext: the C++ compiler {_compiler()[0]!r} was not found. "
            "Install g++ (apt install g++, or yum install gcc-c++), or set CXX to its path."
        )
    return os.path.realpath(path), os.path.getsize(path)


def _is_whole(library: Path) -> bool:
    """A library ends with the digest of the rest, because loading a truncated one is a SIGBUS."""
    data = library.read_bytes() if library.is_file() else b""
    return hashlib.sha256(data[:-_DIGEST_BYTES]).digest() == data[-_DIGEST_BYTES:]


def _publish(linked: Path, library: Path) -> None:
    data = linked.read_bytes()
    linked.write_bytes(data + hashlib.sha256(data).digest())
    library.parent.mkdir(exist_ok=True)
    linked.replace(library)


def _mirror(sources: Mapping[Path, bytes], folder: Path) -> None:
    for path in list(folder.rglob("*")):
        is_source = path.is_file() and path.suffix != ".gch"
        if is_source and path.read_bytes() != sources.get(path.relative_to(folder)):
            path.unlink()
    for name, text in sources.items():
        if not (path := folder / name).exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text)


def _write_rules(
    workspace: Path,
    files: Sequence[Path],
    cflags: Sequence[str],
    ldflags: Sequence[str],
    folders: Mapping[str, Folder],
    host: Host,
) -> None:
    from ninja.ninja_syntax import Writer, escape

    def words(*arguments: str) -> str:
        return str(escape(shlex.join(arguments)))

    host_cflags, host_ldflags = host.flags()
    with (workspace / "build.ninja").open("w", encoding="utf-8") as file:
        rules, compiler = Writer(file, width=sys.maxsize), words(*_compiler())
        tuning = _FEWER_COLLECTIONS if _compilers_that_fit() else ""
        command = f"{compiler} {tuning} -fPIC -Isource $flags -MMD -MF $out.d -c $in -o $out"
        rules.rule("compile", command, depfile="$out.d", deps="gcc")
        rules.rule("link", f"{compiler} -shared $in -o $out {words(*host_ldflags, *ldflags)}")

        def add(target: str, source: object, folder: Folder, *more: str) -> None:
            flags = {"flags": words(*host_cflags, *folder.cflags, *cflags, *more)}
            header = folder.precompiled_header
            needs = [f"source/{header}.gch"] if header and header != source else []
            rules.build(escape(target), "compile", escape(f"source/{source}"), needs, None, flags)

        for folder in dict.fromkeys(folders.values()):
            if header := folder.precompiled_header:
                add(f"source/{header}.gch", header, folder, "-xc++-header")
        sources = [path for path in files if path.suffix in SOURCE_SUFFIXES]
        for path in sources:
            folder = folders.get(path.parts[0], Folder())
            header = folder.precompiled_header
            add(
                f"objects/{path}.o", path, folder, *([f"-includesource/{header}"] if header else [])
            )
        rules.build("library.so", "link", [escape(f"objects/{path}.o") for path in sources])


def _compilers_that_fit() -> int:
    return max((usable_bytes() - _BYTES_FOR_PYTHON) // _BYTES_A_COMPILER, 0)


def job_count() -> int:
    return max(min(usable_cores(), _compilers_that_fit()), 1)


def _run_ninja(name: str, workspace: Path, lock: IO[str]) -> None:
    from ninja import BIN_DIR

    output, shows_progress = [], sys.stderr.isatty()
    with subprocess.Popen(
        [Path(BIN_DIR, "ninja"), f"-j{job_count()}"],
        cwd=workspace,
        env={**os.environ, "NINJA_STATUS": "[%f of %t] ", "LANGUAGE": "en"},
        pass_fds=[lock.fileno()],  # compilers that outlive a killed build must keep others out
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    ) as ninja:
        for line in ninja.stdout or ():
            output.append(line)
            if shows_progress and (progress := re.match(r"\[(\d+ of \d+)\] ", line)):
                print(
                    f"\rpaddle_ext: {progress[1]} steps done", end="", file=sys.stderr, flush=True
                )
    if shows_progress:
        print(file=sys.stderr)
    if ninja.returncode != 0:
        log = workspace / "failure.log"
        log.write_text("".join(output), encoding="utf-8")
        causes = [line for line in output if re.search(r": (fatal )?error: |\bld: ", line)]
        raise BuildError(
            f"paddle_ext: compiling {name} failed:\n{''.join(causes[:10] or output[-10:])}"
            f"The full log is {log}"
        )
