"""Rules for literals, and for tensors that follow from sizes alone."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..nodes import (
    IrNode,
    Known,
    Size,
    are_known,
    combine,
    expand,
    extents,
    reshape,
    size,
    tensor,
    typed,
)
from .operands import need, number, rule, sizes


@rule("full")
def _full(*, shape: list[int], value: Any, dtype: str, place: Any = None) -> Known:
    return filled(value, shape, dtype=dtype)


@rule("full_with_tensor")
def filled(value: Any, shape: Any, *, dtype: str, str_value: str = "") -> Known:
    """The legacy IR has a value's exact digits as text."""
    need(isinstance(value, (int, float, np.ndarray, IrNode)), "its value is unusual")
    target = sizes(shape)
    need(all(isinstance(n, Size) or n >= 0 for n in target), "its shape is not known")
    if isinstance(value, (int, float)):
        value = np.float64(str_value if str_value[-1:].isdigit() else value)
    if isinstance(value, IrNode) or not are_known(*target) or value.dtype == object:
        return expand(
            reshape(tensor(value if isinstance(value, IrNode) else np.asarray(value), dtype), []),
            target,
        )
    return np.broadcast_to(np.reshape(value, ()), target)


@rule("full_like")
def _full_like(x: Known, value: Any, *, dtype: str, place: Any = None) -> Known:
    return filled(value, np.array(extents(x), object), dtype=dtype)


@rule("full_int_array")
def _full_int_array(*, value: list[int], dtype: str, place: Any) -> Known:
    return np.array(value, "int64")


@rule("assign_value", "assign_value_")
def _assign_value(
    _room: Any = None, *, shape: list[int], dtype: str, place: Any = None, **lists: Any
) -> Known:
    """The legacy IR has a list for each dtype."""
    values = max(lists.values(), key=len)
    need(all(isinstance(value, (int, float)) for value in values), "its values are unusual")
    return np.reshape(values, shape)


def counting(count: Any, dtype: str = "int64") -> Known:
    return (
        typed("arange", dtype, count, ndim=1)
        if isinstance(count, Size)
        else np.arange(count, dtype=dtype)
    )


@rule("arange")
def _arange(start: Any, end: Any, step: Any, *, dtype: str, place: Any = None) -> Known:
    stride = number(step, "step")
    need(stride > 0 and stride.is_integer(), "its step is not a whole number above 0")
    need(
        are_known(start, end)
        and all(isinstance(n, Size) or n % 1 == 0 for n in [*start.flat, *end.flat]),
        "a bound is computed from a tensor's numbers",
    )
    first, last = sizes([start, end])
    steps = counting(size((last - first + int(stride) - 1) // int(stride)), dtype)
    return combine("add", combine("multiply", steps, np.array(stride)), np.array(first))
