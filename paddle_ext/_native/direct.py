"""Calls a kernel past Paddle's dispatch, as ``custom_ops/ops/direct.h`` offers."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Sequence
from typing import Any

import paddle

from .. import _paddle
from .._paddle import Tensor
from .library import library

ABSENT: Any = ctypes.py_object()  # a null pointer


class DirectKernel:
    def __init__(self, symbol: str, tensors: int, options: Sequence[type]) -> None:
        self._symbol = symbol
        self._prototype = ctypes.PYFUNCTYPE(
            ctypes.py_object, *[ctypes.py_object] * tensors, *options
        )

    @functools.cached_property
    def _function(self) -> Any:
        return self._prototype((self._symbol, library()))

    def try_run(self, tensors: Sequence[Any], *options: Any) -> Tensor | None:
        """None means that the call needs the registered op. The tensors need not be checked."""
        if not _paddle.in_dygraph():
            return None
        for tensor in tensors:
            if not getattr(tensor, "stop_gradient", True):
                if paddle.is_grad_enabled():
                    return None
                break
        result = self._function(*tensors, *options)
        getattr(result, "stop_gradient", None)  # reading it makes the state that autograd expects
        return result


@functools.lru_cache(maxsize=32)
def c_string(text: str) -> bytes:
    """Escaped, so that a NUL cannot cut it short."""
    return text.encode("unicode_escape")
