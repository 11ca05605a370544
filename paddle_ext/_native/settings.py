"""Loads the engine, and sets its default thread count and instruction set."""

from __future__ import annotations

import ctypes
import functools
import os

from . import c_api, checks

INSTRUCTION_SETS = ("avx512_vnni", "avx512", "avx_vnni", "avx2", "baseline")  # the best first

_threads: int | None = None


@functools.cache
def loaded_engine() -> ctypes.CDLL:
    """The ops find it by its name, once it is loaded, so a cached build of them holds no path."""
    c_api.library().pext_set_default_threads(get_num_threads())
    return c_api.library()


def cap_isa(name: str) -> None:
    loaded_engine().pext_cap_default_instruction_set(name.encode())


def active_isa() -> str:
    return str(loaded_engine().pext_default_instruction_set().decode())


def set_num_threads(n: int) -> None:
    """Sets how many threads the CPU kernels may use. Results do not depend on it."""
    global _threads
    _threads = checks.integer("set_num_threads", "n", n, 1, c_api.MAX_THREADS)
    loaded_engine().pext_set_default_threads(_threads)


def get_num_threads() -> int:
    """The CPU kernels' thread count. Like Paddle's, it starts as ``OMP_NUM_THREADS``, or 1."""
    global _threads
    if _threads is None:
        outermost = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
        _threads = min(max(int(outermost), 1), c_api.MAX_THREADS) if outermost.isdecimal() else 1
    return _threads
