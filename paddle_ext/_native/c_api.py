"""``custom_ops/api/paddle_ext.h``, for ctypes. It needs no Paddle."""

from __future__ import annotations

import contextlib
import ctypes
import errno
import functools
import os
from ctypes import POINTER, c_bool, c_char_p, c_int, c_int64, c_size_t, c_void_p
from typing import Any

from . import engine
from .build import BuildError

TYPES = ("float32", "int32", "int64", "bool")
MAX_RANK = 8
MAX_THREADS = 1024

IsCancelled = ctypes.CFUNCTYPE(c_bool, ctypes.py_object)


class Options(ctypes.Structure):
    _fields_ = (
        ("threads", c_int),
        ("instruction_set", c_char_p),
        ("is_cancelled", IsCancelled),
        ("is_cancelled_argument", ctypes.py_object),
        ("least_seconds_between_asking", ctypes.c_double),
    )


class Tensor(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("type", c_int),
        ("rank", c_int),
        ("shape", c_int64 * MAX_RANK),
        ("data", c_void_p),
    )


# The result and the arguments of each function. The first group gives zero when it fails.
_MAY_FAIL: dict[str, tuple[Any, ...]] = {
    "pext_set_default_threads": (c_bool, c_int),
    "pext_cap_default_instruction_set": (c_bool, c_char_p),
    "pext_default_instruction_set": (c_char_p,),
    "pext_open_file": (c_void_p, c_char_p, POINTER(Options)),
    "pext_open_bytes": (c_void_p, c_void_p, c_size_t, POINTER(Options)),
    "pext_run_with": (c_bool, c_void_p, POINTER(Options), *[POINTER(Tensor), c_size_t] * 2),
}
_CANNOT_FAIL: dict[str, tuple[Any, ...]] = {
    "pext_last_error": (c_char_p,),
    "pext_last_error_code": (c_int,),
    "pext_inputs": (POINTER(Tensor), c_void_p, POINTER(c_size_t)),
    "pext_outputs": (POINTER(Tensor), c_void_p, POINTER(c_size_t)),
    "pext_close": (None, c_void_p),
    "pext_free": (None, c_void_p),
    "pext_release_scratch": (None, c_void_p),
    "paddle_ext_gains_from_integers": (c_bool, c_int, c_int),
}


@functools.cache
def library() -> ctypes.CDLL:
    """A function that fails raises ValueError, MemoryError or OSError."""
    opened = _open()
    for name, (result, *arguments) in {**_MAY_FAIL, **_CANNOT_FAIL}.items():
        function = getattr(opened, name)
        function.restype, function.argtypes = result, arguments
        if name in _MAY_FAIL:
            function.errcheck = _raise_if_failed
    return opened


def _open() -> ctypes.CDLL:
    """A process holds one engine, and a package of raw ops may have loaded it from elsewhere."""
    with contextlib.suppress(OSError):
        return ctypes.CDLL(engine.PREBUILT.name, os.RTLD_NOLOAD)
    try:
        return ctypes.CDLL(str(engine.library_path()))
    except OSError as error:
        raise BuildError(
            f"paddle_ext: the engine cannot be loaded: {error}. If it was built on a newer "
            "system, install paddle_ext from its source on this one."
        ) from error


def _raise_if_failed(result: Any, *_: Any) -> Any:
    if result:
        return result
    message, code = os.fsdecode(library().pext_last_error()), library().pext_last_error_code()
    if code == errno.EINVAL:
        raise ValueError(message)
    raise MemoryError(message) if code == errno.ENOMEM else OSError(code, message)
