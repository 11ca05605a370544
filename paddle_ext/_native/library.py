"""Builds and registers the package's own ops, and holds their process-wide settings."""

from __future__ import annotations

import ctypes
import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .. import _paddle
from .._paddle import patches, predictor_hooks
from .._paddle.interrupts import deliver_ctrl_c_from_graphs
from .._paddle.setup_scripts import let_extensions_take_arguments_of_load
from . import build, checks, interrupts

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries the sources inside the package; a checkout keeps them beside it.
SOURCES = next(p for p in (_PACKAGE / "custom_ops", _PACKAGE.parent / "custom_ops") if p.is_dir())

# Kernels fuse multiply-adds explicitly, so that the compiler cannot change a result by doing so.
CFLAGS = ("-O3", "-g0", "-DNDEBUG", "-ffp-contract=off", "-fopenmp")
# The kernels are vectorised and specialised by hand, so these passes would only lengthen the build.
_IDLE_PASSES = (
    *("-fno-ipa-cp-clone", "-fno-split-loops", "-fno-split-paths", "-fno-tree-slp-vectorize"),
    *("-fno-predictive-commoning", "-fno-gcse-after-reload", "-fno-tree-partial-pre"),
)
# Only `cpu` and `core` hold hot loops. Optimising the rest fully would take much of a cold build.
_FOLDERS = {
    "core": build.Folder(sees_paddle=False),
    "cpu": build.Folder(_IDLE_PASSES, False, "cpu/simd/intrinsics.h"),
    **dict.fromkeys(["network", "npu"], build.Folder(("-O1",), False, "core/standard_headers.h")),
    "ops": build.Folder(("-O1",), shared_header="ops/paddle/headers.h"),
}

INSTRUCTION_SETS = ("avx512_vnni", "avx512", "avx_vnni", "avx2", "baseline")  # the best first
_MAX_THREADS = 1024

_lock = threading.RLock()
_loaded: ctypes.CDLL | None = None
_threads: int | None = None
_listeners: list[Callable[[ctypes.CDLL], None]] = []


def _renew_lock() -> None:
    """A fork may find it held by a thread that it does not have."""
    global _lock
    _lock = threading.RLock()


os.register_at_fork(after_in_child=_renew_lock)


def _ldflags() -> list[str]:
    # A second OpenMP runtime beside Paddle's would compete with it for the cores.
    return ["-l:libiomp5.so" if _paddle.uses_intel_openmp() else "-fopenmp", "-ldl"]


def extension_args() -> dict[str, Any]:
    """Arguments that build the raw ops, for ``cpp_extension.load`` and for ``CppExtension``."""
    let_extensions_take_arguments_of_load()
    # Left to itself, Paddle 2.6 would compile C++14.
    standard = [flag for flag in _paddle.extension_flags()[0] if flag.startswith("-std=")]
    return {
        "sources": [str(path) for path in build.files_in(SOURCES, build.SOURCE_SUFFIXES)],
        "extra_include_paths": [str(SOURCES)],
        "extra_cxx_cflags": [*standard, *CFLAGS],
        "extra_ldflags": _ldflags(),
    }


def on_load(listener: Callable[[ctypes.CDLL], None]) -> None:
    """A decorator for the function with which a feature completes the library, once that loads."""
    _listeners.append(listener)


def load_ops() -> None:
    """Builds the ops if needed, then registers them. Call it before loading a saved model."""
    library()
    # A saved model may hold any of our ops.
    patches.refuse_second_derivatives_in_pir()
    deliver_ctrl_c_from_graphs()
    predictor_hooks.after_shrinking(_release_scratch)


def _release_scratch() -> None:
    library().paddle_ext_release_scratch()


def library() -> ctypes.CDLL:
    global _loaded
    if _loaded is None:
        with _lock:
            if _loaded is None:
                _loaded = _open(
                    build.build("paddle_ext_ops", SOURCES, CFLAGS, _ldflags(), _FOLDERS)
                )
    return _loaded


def _open(path: Path) -> ctypes.CDLL:
    _paddle.register_ops(path)
    opened = ctypes.CDLL(str(path))
    for function in ("cap_isa", "isa", "take_shape_error", "take_step_log"):
        getattr(opened, f"paddle_ext_{function}").restype = ctypes.c_char_p
    opened.paddle_ext_set_threads(get_num_threads())
    _cap_isa(opened, os.environ.get("PADDLE_EXT_CPU_ISA") or INSTRUCTION_SETS[0])
    opened.paddle_ext_has_cann.restype = opened.paddle_ext_threads_were_lost.restype = ctypes.c_bool
    interrupts.connect(opened)
    for listener in _listeners:
        listener(opened)
    _paddle.refresh_legacy_op_table()
    return opened


def _cap_isa(opened: ctypes.CDLL, name: str) -> None:
    if refusal := opened.paddle_ext_cap_isa(os.fsencode(name)):
        raise ValueError(os.fsdecode(refusal))


def cap_isa(name: str) -> None:
    _cap_isa(library(), name)


def active_isa() -> str:
    return str(library().paddle_ext_isa().decode())


def has_cann() -> bool:
    return bool(library().paddle_ext_has_cann())


def set_num_threads(n: int) -> None:
    """Sets how many threads the CPU kernels may use. Results do not depend on it."""
    global _threads
    with _lock:
        _threads = checks.integer("set_num_threads", "n", n, 1, _MAX_THREADS)
        if _loaded is not None:
            _loaded.paddle_ext_set_threads(_threads)


def get_num_threads() -> int:
    """The CPU kernels' thread count. Like Paddle's, it starts as ``OMP_NUM_THREADS``, or 1.

    It is 1 in a process that was forked after the kernels had used several.
    """
    global _threads
    if _loaded is not None and _loaded.paddle_ext_threads_were_lost():
        return 1
    if _threads is None:
        outermost = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
        _threads = min(max(int(outermost), 1), _MAX_THREADS) if outermost.isdecimal() else 1
    return _threads
