"""Loads the engine, and sets its default thread count and instruction set."""

from __future__ import annotations

import ctypes
import functools
import os
from typing import Any

from . import checks, engine

INSTRUCTION_SETS = ("avx512_vnni", "avx512", "avx_vnni", "avx2", "baseline")  # the best first
_MAX_THREADS = 1024

_threads: int | None = None


@functools.cache
def loaded_engine() -> ctypes.CDLL:
    """The ops find it by its name, once it is loaded, so a cached build of them holds no path."""
    opened = ctypes.CDLL(str(engine.library_path()))

    def raise_if_failed(result: Any, *_: Any) -> Any:
        if not result:
            raise ValueError(os.fsdecode(opened.pext_last_error()))
        return result

    opened.pext_last_error.restype = ctypes.c_char_p
    for function, result in (
        (opened.pext_set_default_threads, ctypes.c_bool),
        (opened.pext_cap_default_instruction_set, ctypes.c_bool),
        (opened.pext_default_instruction_set, ctypes.c_char_p),
    ):
        function.restype, function.errcheck = result, raise_if_failed
    opened.pext_set_default_threads(get_num_threads())
    return opened


def cap_isa(name: str) -> None:
    loaded_engine().pext_cap_default_instruction_set(name.encode())


def active_isa() -> str:
    return str(loaded_engine().pext_default_instruction_set().decode())


def set_num_threads(n: int) -> None:
    """Sets how many threads the CPU kernels may use. Results do not depend on it."""
    global _threads
    _threads = checks.integer("set_num_threads", "n", n, 1, _MAX_THREADS)
    loaded_engine().pext_set_default_threads(_threads)


def get_num_threads() -> int:
    """The CPU kernels' thread count. Like Paddle's, it starts as ``OMP_NUM_THREADS``, or 1."""
    global _threads
    if _threads is None:
        outermost = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
        _threads = min(max(int(outermost), 1), _MAX_THREADS) if outermost.isdecimal() else 1
    return _threads
