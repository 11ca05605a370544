"""Serves the calls that custom_ops/ops/py_func makes, on whichever thread runs the op."""

from __future__ import annotations

import ctypes
import itertools
import traceback
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._native.library import on_load
from .._paddle import Array
from . import registry
from .lod import lod_of, with_lod
from .results import Spec
from .site import DTYPES, PLACEHOLDER, Site

_Numbers = ctypes.POINTER(ctypes.c_int64)
_Dispatcher = ctypes.CFUNCTYPE(
    None, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_bool, _Numbers, ctypes.c_int64
)
_HOST_DTYPES = [Spec((), name).host_dtype for name in DTYPES]
_CODES = {np.dtype(name): code for code, name in enumerate(DTYPES) if name != "bfloat16"}


@on_load
def _connect(library: ctypes.CDLL) -> None:
    returned, failed = library.paddle_ext_call_returned, library.paddle_ext_call_failed
    returned.argtypes = (ctypes.c_void_p, ctypes.c_char_p, ctypes.c_int64)
    failed.argtypes = (ctypes.c_void_p, ctypes.c_char_p)
    library.paddle_ext_call_abandoned.argtypes = (ctypes.c_void_p,)

    def dispatch(call: int, site: bytes, backward: bool, numbers: Any, length: int) -> None:
        """Reports results or a failure. If it reports neither, the op knows of a Ctrl-C."""
        try:
            arrays = _read(numbers[:length])
            results = (_backward if backward else _forward)(Site.decode(site), arrays)
            description = _describe(results)
            returned(call, description.tobytes(), len(description))
        except KeyboardInterrupt:  # which may come after the results have been handed over
            library.paddle_ext_call_abandoned(call)
        except BaseException:
            report = f"a Python callback failed:\n{traceback.format_exc().rstrip().rstrip('.')}"
            failed(call, report.encode(errors="backslashreplace").replace(b"\0", b"\\0"))

    library.dispatcher = _Dispatcher(dispatch)  # type: ignore[attr-defined]  # keeps it alive
    library.paddle_ext_connect_python(library.dispatcher)


def _callback(site: Site) -> registry.Callback:
    return registry.find(site.name, site.token).called_with(site.layout)


def _forward(site: Site, arrays: list[Array]) -> list[Array]:
    results = _callback(site).forward(arrays[: site.inputs], site.outputs)
    if site.legacy_ir and any(map(lod_of, results)):
        warnings.warn(
            f"py_func: Paddle's legacy IR drops the LoD that {site.name} returns.", stacklevel=1
        )
    return results or [np.zeros(*PLACEHOLDER)]


def _backward(site: Site, arrays: list[Array]) -> list[Array]:
    split = len(arrays) - len(site.outputs)
    operands = split - len(site.outputs)
    inputs = [Spec(array.shape, array.dtype.name) for array in arrays[: site.inputs]]
    kept = registry.without([*arrays[: site.inputs], *arrays[operands:split]], site.skipped)
    gradients = _callback(site).backward(kept, arrays[split:], inputs)
    return gradients + [np.zeros(*PLACEHOLDER) for _ in range(operands - site.inputs)]


def _read(description: Sequence[int]) -> list[Array]:
    """Copies, because Paddle reuses the memory and the function may keep or change its inputs."""
    numbers, arrays = iter(description), []

    def counted() -> list[int]:
        return list(itertools.islice(numbers, next(numbers)))

    for address in numbers:
        dtype = _HOST_DTYPES[next(numbers)]
        array = np.empty(counted(), dtype)
        if array.size:
            ctypes.memmove(array.ctypes.data, address, array.nbytes)
        arrays.append(with_lod(array, [counted() for _ in range(next(numbers))]))
    return arrays


def _describe(arrays: Sequence[Array]) -> Array:
    numbers = []
    for array in arrays:
        lod = lod_of(array)
        numbers += [array.ctypes.data, _CODES[array.dtype], array.ndim, *array.shape, len(lod)]
        for level in lod:
            numbers += [len(level), *level]
    return np.array(numbers, "int64")
