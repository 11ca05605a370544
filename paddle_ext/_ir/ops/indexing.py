"""Rules for the ops that pick elements by index, or find indices."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from ..nodes import (
    Known,
    are_known,
    cast,
    combine,
    dtype_of,
    expand,
    extents,
    move_axis,
    reshape,
    size,
    squeeze,
    take,
    tensor,
    typed,
)
from .fills import counting
from .operands import RULES, axes, constant, integers, need, rule, sizes, static_shape


def _indices(index: Known) -> Any:
    need(dtype_of(index) in ("int32", "int64"), "its index is not an integer")
    return tensor(index, dtype_of(index))


def gather(x: Known, index: Known, axis: int, wraps: bool = True) -> Known:
    """With ``wraps``, a negative index counts from the end."""
    if isinstance(x, np.ndarray) and x.dtype == object and are_known(index):
        rows, count = constant(index, "index"), x.shape[axis]
        need(((rows >= -count * wraps) & (rows < count)).all(), "an index is out of range")
        return np.asarray(x.take(rows, axis), x.dtype)
    table = tensor(x, dtype_of(x))
    return typed(
        "gather",
        table.dtype,
        table,
        _indices(index),
        ndim=x.ndim - 1 + index.ndim,
        axis=axis,
        wraps=wraps,
    )


@rule("index_select", "gather")
def _index_select(x: Known, index: Known, axis: Any, *, overwrite: bool = True) -> Known:
    return gather(x, reshape(index, [-1]) if index.ndim > 1 else index, axes(axis, x.ndim)[0])


@rule("embedding")
def _embedding(index: Known, weight: Known, *, padding_idx: int = -1, **_training: Any) -> Known:
    if padding_idx >= 0 and (table := constant(weight, "weight"))[padding_idx].any():
        weight = table.copy()
        weight[padding_idx] = 0
    return gather(weight, index, 0, wraps=False)


@rule("one_hot")
def _one_hot(x: Known, classes: Any, *, dtype: str, allow_out_of_range: bool = False) -> Known:
    (count,) = integers(classes, "number of classes")
    need(count > 0 and not allow_out_of_range, "it allows an index out of range")
    return typed("one_hot", "float32", _indices(x), size(count), ndim=x.ndim + 1)


@rule("gather_nd")
def _gather_nd(x: Known, index: Known) -> Known:
    depth = static_shape(index)[-1]
    need(0 < depth <= x.ndim, "the length of its indices varies")
    table, ndim = tensor(x, dtype_of(x)), index.ndim - 1 + x.ndim - depth
    return typed("gather_nd", table.dtype, table, _indices(index), ndim=ndim, wraps=True)


@rule("take_along_axis")
def _take_along(x: Known, index: Known, *, axis: int, wraps: bool = True) -> Any:
    (along,) = axes(axis, x.ndim)
    need(x.ndim == index.ndim, "its index has another rank than its input")
    for other in set(range(x.ndim)) - {along}:  # the index may cover only a corner
        n, m = ((each.shape or [-1] * x.ndim)[other] for each in (x, index))
        if n != m or n < 0:
            x = take(tensor(x, dtype_of(x)), other, 0, extents(index)[other])
    source = tensor(move_axis(x, along, -1), dtype_of(x))
    taken = typed(
        "take_along", source.dtype, source, _indices(move_axis(index, along, -1)), wraps=wraps
    )
    return move_axis(taken, -1, along)


RULES["index_sample"] = functools.partial(_take_along, axis=1, wraps=False)


def top(x: Known, count: Any, axis: int, **ranking: bool) -> Any:
    need(dtype_of(x) == "float32", f"it has no kernel here for {dtype_of(x)}")
    return move_axis(
        typed("top", "int64", tensor(move_axis(x, axis, -1)), size(count), **ranking), -1, axis
    )


@rule("topk")
def _topk(x: Known, k: Any, *, axis: int, largest: bool, sorted: bool) -> list[Known]:
    index = top(x, sizes(k)[0], axes(axis, x.ndim)[0], least=not largest)
    return [_take_along(x, index, axis=axis), index]


@rule("argsort")
def _argsort(x: Known, *, axis: int, descending: bool, stable: bool = False) -> list[Known]:
    (along,) = axes(axis, x.ndim)
    index = top(x, extents(x)[along], along, least=not descending)
    return [_take_along(x, index, axis=axis), index]


@rule("nonzero")
def nonzero(x: Known) -> Known:
    need(x.ndim > 0, "its input has no axes")
    return typed("nonzero", "int64", tensor(cast(x, "bool"), "bool"), ndim=2)


@rule("masked_select")
def _masked_select(x: Known, mask: Known) -> Known:
    x, mask = (reshape(expand(a, extents(b)), [-1]) for a, b in ((x, mask), (mask, x)))
    rows = nonzero(mask)
    return gather(x, reshape(rows, extents(rows)[:1]), 0)


@rule("argmax")
def _argmax(
    x: Known, axis: Any, *, keepdims: bool, flatten: bool, dtype: str, is_least: bool = False
) -> Known:
    best = functools.partial(top, count=1, least=is_least, skips_nan=True)
    if flatten:
        return cast(reshape(best(reshape(x, [-1]), axis=0), [1] * x.ndim * keepdims), dtype)
    (along,) = axes(axis, x.ndim)
    index = cast(best(x, axis=along), dtype)
    return index if keepdims else squeeze(index, along)


RULES["argmin"] = functools.partial(_argmax, is_least=True)


@rule("flip")
def _flip(x: Known, *, axis: list[int]) -> Known:
    for along in axes(axis, x.ndim):
        count = extents(x)[along]
        x = gather(x, combine("subtract", np.array(-1), counting(count)), along)
    return x


@rule("repeat_interleave")
def _repeat_interleave(x: Known, *, repeats: int, axis: int, output_size: int = -1) -> Known:
    need(repeats > 0, "it repeats nothing")
    (along,) = axes(axis, x.ndim)
    return gather(
        x, combine("floor_divide", counting(extents(x)[along] * repeats), np.array(repeats)), along
    )
