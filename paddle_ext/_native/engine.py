"""Finds the engine: the library of kernels and the network runtime, which never sees Paddle.

A wheel holds it ready. In a checkout it is compiled into the cache. ``setup.py`` imports this
module to fill the wheel, where there is no Paddle and no NumPy.
"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from . import build

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries the sources inside the package; a checkout keeps them beside it.
SOURCES = next(p for p in (_PACKAGE / "custom_ops", _PACKAGE.parent / "custom_ops") if p.is_dir())
PREBUILT = _PACKAGE / "lib" / "libpaddle_ext.so"

# Kernels fuse multiply-adds explicitly, so that the compiler cannot change a result by doing so.
CFLAGS = ("-g0", "-DNDEBUG", "-ffp-contract=off", "-pthread", "-D_GLIBCXX_USE_CXX11_ABI=1")
# The kernels are vectorised and specialised by hand, so these passes would only lengthen the build.
_IDLE_PASSES = (
    *("-fno-ipa-cp-clone", "-fno-split-loops", "-fno-split-paths", "-fno-tree-slp-vectorize"),
    *("-fno-predictive-commoning", "-fno-gcse-after-reload", "-fno-tree-partial-pre"),
)
# Only `cpu` and `core` hold hot loops.
FOLDERS = {
    "core": build.Folder(("-O3",)),
    "cpu": build.Folder(("-O3", *_IDLE_PASSES), "cpu/simd/intrinsics.h"),
    **dict.fromkeys(["network", "api"], build.Folder(("-O1",), "core/standard_headers.h")),
}
_LDFLAGS = (
    "-pthread",
    f"-Wl,-soname={PREBUILT.name},--version-script=source/exports.map,-Bsymbolic-functions",
    "-Wl,-z,nodelete",  # its workers would outlive a dlclose
)

# The C interface is stable. The C++ that `ops` calls is not, so its symbols carry a digest of its
# headers: ops that were built against another engine then fail to load, rather than crash.
_EXPORTS = """
PADDLE_EXT_1 {{ global: pext_*; }};
PADDLE_EXT_PRIVATE_{digest} {{ global: _Z*10paddle_ext*; paddle_ext_*; local: *; }};
"""


def library_path() -> Path:
    return PREBUILT if PREBUILT.exists() else compiled()


def flags_for_c() -> list[str]:
    """For the compiler and the linker of a program that includes paddle_ext.h."""
    folder = library_path().parent
    return [f"-I{SOURCES / 'api'}", f"-L{folder}", "-lpaddle_ext", f"-Wl,-rpath,{folder}"]


def compiled(further_flags: Sequence[str] = ()) -> Path:
    """Builds the engine unless it is cached. ``further_flags`` override the usual ones."""
    sources = build.read_sources(SOURCES, FOLDERS)
    headers = [text for path, text in sources.items() if path.suffix in build.HEADER_SUFFIXES]
    sources[Path("exports.map")] = _EXPORTS.format(digest=build.key_of(headers)).encode()
    cflags = ["-std=c++17", "-fno-semantic-interposition", *CFLAGS, *further_flags]
    return build.build("paddle_ext", sources, cflags, [*_LDFLAGS, *further_flags], FOLDERS)
