"""Rules for constants, for sizes, and for the ops that only move elements."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._native.checks import INT32_MAX
from . import terms
from .operands import axes, constant, integers, need, rule, sizes, static_shape, window
from .terms import Known, RankVaries, Size, Term, extents, make, size


@rule("full")
def _full(
    *, shape: list[int], value: Any, dtype: Any, place: Any = None, str_value: str = ""
) -> Known:
    need(isinstance(value, (int, float)) and min(shape, default=0) >= 0, "its value is unusual")
    number = float(str_value) if str_value[-1:].isdigit() else value
    return np.broadcast_to(np.float64(number), shape)


@rule("full_int_array")
def _full_int_array(*, value: list[int], dtype: Any, place: Any) -> Known:
    return np.array(value, "int64")


@rule("shape", "shape64")
def _shape(x: Known) -> Known:
    return np.array(extents(x), object)


@rule("assign", "cast")
def _unchanged(x: Known, *, dtype: Any = None) -> Known:
    """Whatever a rule returns is checked against, or cast to, the dtype of the op's output."""
    return x


@rule("reshape")
def _reshape(x: Known, shape: Any) -> Known:
    target = sizes(shape)
    need(0 not in target[x.ndim :], "it makes an empty tensor")
    return terms.reshape(x, [extents(x)[axis] if n == 0 else n for axis, n in enumerate(target)])


@rule("flatten")
def _flatten(x: Known, *, start_axis: int, stop_axis: int) -> Known:
    (first, last), shape = axes([start_axis, stop_axis], x.ndim), extents(x)
    return terms.reshape(
        x, [*shape[:first], math.prod(shape[first : last + 1]), *shape[last + 1 :]]
    )


@rule("squeeze")
def _squeeze(x: Known, axis: Any) -> Known:
    shape, named = static_shape(x), axes(axis, x.ndim)
    # An axis that is not 1 stays. One that varies is taken to be 1 if it is named, as the height is
    # in text recognition, unless it is the batch.
    if (0 in named and shape[0] == -1) or (not named and -1 in shape):
        raise RankVaries("its rank depends on a size")
    for each in sorted(set(named or range(x.ndim)), reverse=True):
        if shape[each] in (1, -1):
            x = terms.squeeze(x, each)
    return x


@rule("unsqueeze")
def _unsqueeze(x: Known, axis: Any) -> Known:
    for each in integers(axis, "axis"):
        x = terms.unsqueeze(x, *axes(each, x.ndim + 1))
    return x


@rule("transpose")
def _transpose(x: Known, *, perm: list[int]) -> Any:
    return terms.transpose(x, axes(perm, x.ndim))


@rule("slice", "strided_slice")
def _slice(
    x: Known,
    starts: Any,
    ends: Any,
    strides: Any = None,
    *,
    axes: list[int],
    decrease_axis: Sequence[int] = (),
    infer_flags: Sequence[int] = (),
) -> Known:
    steps = [1] * len(axes) if strides is None else window(*integers(strides, "stride"))
    need(0 not in steps, "its stride is 0")
    ndim = x.ndim
    for axis, begin, end, step in zip(axes, sizes(starts), sizes(ends), steps):
        # Paddle reads x[-1] as the slice from -1 to 0.
        is_last = (begin, end) == (-1, 0) and axis in decrease_axis
        x = terms.take(x, axis % ndim, begin, INT32_MAX if is_last else end, step)
    for axis in sorted((axis % ndim for axis in decrease_axis), reverse=True):
        x = terms.squeeze(x, axis)
    return x


@rule("set_value_with_tensor_")
def _set_slice(
    x: Known,
    values: Known,
    starts: Any,
    ends: Any,
    steps: Any,
    *,
    axes: list[int],
    decrease_axes: list[int],
    none_axes: list[int],
) -> Known:
    is_plain = integers(steps, "step") == [1] and not decrease_axes and not none_axes
    need(is_plain and values.ndim <= x.ndim, "it sets more than a plain slice of one axis")
    axis, (begin,), (end,) = axes[0] % x.ndim, integers(starts, "start"), integers(ends, "end")
    need(0 <= begin <= end, "it counts from the end")
    middle = make("expand", values, *extents(terms.take(x, axis, begin, end)), ndim=x.ndim)
    return terms.concat(
        [terms.take(x, axis, 0, begin), middle, terms.take(x, axis, end, INT32_MAX)], axis
    )


@rule("split")
def _split(x: Known, sections: Any, axis: Any, *, num: int = 0) -> list[Known]:
    (along,) = axes(axis, x.ndim)
    whole = extents(x)[along]
    if num:
        part = (
            Size("size_divide", [whole, size(num)], (), 0)
            if isinstance(whole, Size)
            else whole // num
        )
        lengths = [part] * num
    else:
        lengths = sizes(sections)
        rest = whole - sum(n for n in lengths if n != -1)
        lengths = [rest if n == -1 else n for n in lengths]
    ends = list(itertools.accumulate(lengths))
    return [terms.take(x, along, begin, end) for begin, end in zip([0, *ends], ends)]


@rule("split_with_num")
def _split_evenly(x: Known, axis: Any, *, num: int) -> list[Known]:
    return _split(x, None, axis, num=num)


@rule("unbind", "unstack")
def _unbind(x: Known, *, axis: int, num: int = 0) -> list[Known]:
    (along,) = axes(axis, x.ndim)
    need(static_shape(x)[along] > 0, "its number of outputs varies")
    return [
        terms.squeeze(part, along) for part in _split(x, None, along, num=static_shape(x)[along])
    ]


@rule("concat")
def _concat(parts: list[Known], axis: Any) -> Known:
    need(len({part.ndim for part in parts}) == 1, "its inputs differ in rank")
    return terms.concat(parts, *axes(axis, parts[0].ndim))


@rule("stack")
def _stack(parts: list[Known], *, axis: int) -> Known:
    (along,) = axes(axis, parts[0].ndim + 1)
    return _concat([terms.unsqueeze(part, along) for part in parts], along)


@rule("roll")
def _roll(x: Known, shifts: Any, *, axis: list[int]) -> Known:
    need(axis, "it rolls the flattened tensor")
    for along, shift in zip(axes(axis, x.ndim), integers(shifts, "shift")):
        whole = extents(x)[along]
        cut = whole - (shift - shift // whole * whole)
        x = terms.concat([terms.take(x, along, cut, whole), terms.take(x, along, 0, cut)], along)
    return x


@rule("index_select", "gather")
def _index_select(x: Any, index: Any, axis: Any) -> Known:
    """Such as a transformer's table of relative positions."""
    table, rows = constant(x, "input"), constant(index, "index")
    (axis,) = axes(axis, table.ndim)
    need(rows.ndim <= 1, "its index is not a vector")
    need(
        ((rows >= 0) & (rows < table.shape[axis])).all(),
        "an index is out of range",
    )
    return np.asarray(table.take(rows, axis))


@rule("expand")
def _expand(x: Known, shape: Any) -> Known:
    target = [1 if n == -1 else n for n in sizes(shape)]
    if isinstance(x, np.ndarray) and not any(isinstance(n, Size) for n in target):
        return np.broadcast_to(x, np.broadcast_shapes(x.shape, tuple(target)))
    return make("expand", x, *map(size, target), ndim=len(target))


@rule("pad")
def _pad(x: Known, pad_value: Any, *, paddings: list[int]) -> Term:
    return make("pad", x, numbers=[constant(pad_value, "value").item(), *window(*paddings)])


@rule("pad3d")
def _pad3d(x: Known, paddings: Any, *, mode: str, pad_value: float, data_format: str) -> Known:
    left, right, top, bottom, front, back = integers(paddings, "padding")
    spatial = [front, back, top, bottom, left, right]
    pads = [0, 0, *spatial, 0, 0] if data_format == "NDHWC" else [0, 0, 0, 0, *spatial]
    need(mode == "constant", f"its mode is {mode}")
    return _pad(x, pad_value, paddings=pads)
