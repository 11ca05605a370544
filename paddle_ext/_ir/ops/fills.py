"""Rules for literals, and for tensors that follow from sizes alone."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..nodes import (
    IrNode,
    Known,
    Size,
    affine,
    are_known,
    combine,
    expand,
    extents,
    make,
    reshape,
    size,
    tensor,
    typed,
)
from .operands import listed, need, number, rule, sizes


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


@rule("full_batch_size_like")
def _full_for_each_row(
    x: Known,
    *,
    shape: list[int],
    value: Any,
    dtype: str,
    input_dim_idx: int,
    output_dim_idx: int,
    place: Any = None,
    str_value: str = "",
) -> Known:
    target = np.array(shape, object)
    target[output_dim_idx] = extents(x)[input_dim_idx]
    return filled(value, target, dtype=dtype, str_value=str_value)


@rule("full_int_array")
def _full_int_array(*, value: list[int], dtype: str, place: Any) -> Known:
    return np.array(value, "int64")


@rule("assign_value", "assign_value_")
def _assign_value(
    _room: Any = None, *, shape: list[int], dtype: str, place: Any = None, **lists: Any
) -> Known:
    return np.reshape(listed(lists), shape)


def counting(count: Any, dtype: str = "int64") -> Known:
    return (
        typed("arange", dtype, count, ndim=1)
        if isinstance(count, Size)
        else np.arange(count, dtype=dtype)
    )


def _is_whole(x: Known) -> bool:
    if isinstance(x, IrNode):
        return x.dtype != "float32"
    return all(isinstance(n, Size) or n % 1 == 0 for n in x.flat)


@rule("linspace")
def _linspace(start: Any, stop: Any, count: Any, *, dtype: str, place: Any = None) -> Known:
    need(dtype == "float32", f"it has no kernel here for {dtype}")
    (first, last), (length,) = (number(x, "bound") for x in (start, stop)), sizes(count)
    gaps = tensor(np.array((size(length) - 1).at_least(1)))
    return affine(make("divide", counting(size(length), dtype), gaps), last - first, first)


@rule("arange")
def _arange(start: Any, end: Any, step: Any, *, dtype: str, place: Any = None) -> Known:
    stride = number(step, "step")
    need(stride > 0 and stride.is_integer(), "its step is not a whole number above 0")
    need(all(map(_is_whole, (start, end))), "a bound may be a fraction")
    first, last = sizes([start, end])
    steps = counting(size((last - first + int(stride) - 1) // int(stride)), dtype)
    return combine("add", combine("multiply", steps, np.array(stride)), np.array(first))
