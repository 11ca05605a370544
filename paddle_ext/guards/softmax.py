"""A softmax that needs no cuDNN, and a fallback to it."""

from __future__ import annotations

import contextlib
import functools
import math
import threading
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import paddle

from .. import _paddle
from .._native import checks
from .._paddle import Tensor, patches

_OP = "safe_softmax"
CUDNN_ELEMENT_LIMIT = 2**31
SLICE_ELEMENTS = 2**26


@_paddle.runs_in_every_mode
def safe_softmax(
    x: Tensor, axis: int = -1, mask: Tensor | None = None, name: str | None = None
) -> Tensor:
    """Softmax from elementwise ops and reductions, on any device and at any size.

    Half precision is computed in float32. A row that is fully masked, or all -inf, gives zeros. A
    NaN that is not masked makes its whole row NaN.

    Args:
        x: A floating-point tensor.
        axis: The axis that sums to one.
        mask: Boolean, True to keep. It must broadcast to x's shape.
        name: A prefix for the output's name under the legacy IR.
    """
    dtype = checks.tensor(_OP, "x", x, checks.FLOAT_TYPES)
    rank = len(x.shape)
    axis = checks.integer(_OP, "axis", axis, -max(rank, 1), max(rank, 1) - 1) % max(rank, 1)
    if mask is not None:
        checks.tensor(_OP, "mask", mask, ("bool",))
        sizes = zip(reversed(mask.shape), reversed(x.shape))
        if len(mask.shape) > rank or any(m not in (1, -1, n) and n != -1 for m, n in sizes):
            raise ValueError(
                f"{_OP}: mask must broadcast to x's shape {list(x.shape)}, got {list(mask.shape)}."
            )
    return paddle.assign(x) if 0 in x.shape else _in_slices(x, axis, mask, dtype, name)


def _in_slices(x: Tensor, axis: int, mask: Tensor | None, dtype: str, name: str | None) -> Tensor:
    shape = list(x.shape)
    size, longest = max(((n, i) for i, n in enumerate(shape) if i != axis), default=(1, 0))
    if -1 in shape or size == 1 or math.prod(shape) <= SLICE_ELEMENTS:
        return _softmax(x, axis, mask, dtype, name)
    step = max(SLICE_ELEMENTS * size // math.prod(shape), 1)

    def part(tensor: Tensor | None, start: int) -> Tensor | None:
        if tensor is None or (own_axis := longest - len(shape) + len(tensor.shape)) < 0:
            return tensor
        return (
            tensor
            if tensor.shape[own_axis] == 1
            else paddle.slice(tensor, [own_axis], [start], [start + step])
        )

    parts = [_in_slices(part(x, i), axis, part(mask, i), dtype, None) for i in range(0, size, step)]
    return paddle.concat(parts, longest, name=name)


def _softmax(x: Tensor, axis: int, mask: Tensor | None, dtype: str, name: str | None) -> Tensor:
    if dtype in checks.HALF_TYPES:
        return paddle.cast(_softmax(paddle.cast(x, "float32"), axis, mask, "float32", name), dtype)
    if mask is not None:
        x = paddle.where(mask, x, paddle.full_like(x, -math.inf))
    peak = paddle.max(x.detach(), axis, keepdim=True)
    zeros = paddle.zeros_like(peak)
    weights = paddle.exp(x - paddle.where(peak > -math.inf, peak, zeros))
    weights = paddle.where(x <= -math.inf, paddle.zeros_like(x), weights)  # exp stops short of 0
    total = paddle.sum(weights, axis, keepdim=True)
    return paddle.divide(weights, paddle.where(total <= 0, zeros + 1, total), name=name)


class _ThisThread(threading.local):
    depth = 0


_lock = threading.Lock()
_this_thread = _ThisThread()
_users = 0
_replaced = contextlib.ExitStack()
_warned: set[tuple[str, str]] = set()


@contextlib.contextmanager
def softmax_fallback() -> Iterator[None]:
    """Retries ``F.softmax`` with :func:`safe_softmax` when it has no way to run, in dygraph.

    That is on cuDNN's NOT_SUPPORTED, or a missing half-precision kernel; it warns once for each
    cause. It affects this thread only, nests, and is also a decorator: ``@softmax_fallback()``.
    """
    global _users
    with _lock:
        if _users == 0:
            patches.wrap_softmax(_with_retry, _replaced)
        _users += 1
    _this_thread.depth += 1
    try:
        yield
    finally:
        _this_thread.depth -= 1
        with _lock:
            _users -= 1
            if _users == 0:
                _replaced.close()


def _with_retry(softmax: Callable[..., Tensor]) -> Callable[..., Tensor]:
    @functools.wraps(softmax)
    def softmax_with_retry(*arguments: Any, **options: Any) -> Tensor:
        try:
            return softmax(*arguments, **options)
        except (OSError, RuntimeError) as error:
            x, axis, dtype = _parse(*arguments, **options)
            x = x if dtype is None else paddle.cast(x, dtype)
            if not (_this_thread.depth and (cause := _cause(str(error), x))):
                raise
        if (key := (cause, _paddle.dtype_name(x.dtype))) not in _warned:
            _warned.add(key)
            message = f"softmax of {key[1]} {list(x.shape)} fell back to safe_softmax: {cause}."
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        return safe_softmax(x, axis)

    return softmax_with_retry


def _parse(
    x: Any = None, axis: Any = -1, dtype: Any = None, *_: Any, **aliases: Any
) -> tuple[Any, ...]:
    return aliases.get("input", x), aliases.get("dim", axis), dtype


def _cause(error: str, x: Tensor) -> str | None:
    if "CUDNN_STATUS_NOT_SUPPORTED" in error:
        if math.prod(x.shape) < CUDNN_ELEMENT_LIMIT:
            return "cuDNN does not support this shape or dtype"
        return (
            "cuDNN takes fewer than 2^31 elements; one long row has probably padded a large "
            "batch, so truncate it or use guard_ernie"
        )
    is_missing = "(NotFound)" in error and "kernel" in error and "softmax" in error
    if is_missing and _paddle.dtype_name(x.dtype) in checks.HALF_TYPES:
        return "this device has no half-precision softmax kernel"
    return None
