"""Rules for the ops that only move elements."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._native.checks import INT32_MAX
from .. import nodes
from ..nodes import IrNode, Known, RankVaries, Size, are_known, extents, make, size
from .operands import axes, constant, integers, listed, need, rule, sizes, static_shape, window


@rule("reshape")
def _reshape(x: Known, shape: Any) -> Known:
    target = sizes(shape)
    if isinstance(x, np.ndarray) and x.size:
        target = [x.shape[axis] if n == 0 else n for axis, n in enumerate(target)]
    return nodes.reshape(x, target)


@rule("flatten")
def _flatten(x: Known, *, start_axis: int, stop_axis: int) -> Known:
    if x.ndim == 0:
        return nodes.reshape(x, [1])
    (first, last), shape = axes([start_axis, stop_axis], x.ndim), extents(x)
    return nodes.reshape(
        x, [*shape[:first], math.prod(shape[first : last + 1]), *shape[last + 1 :]]
    )


@rule("squeeze")
def _squeeze(x: Known, axis: Any, *, fate: str = "unknown") -> Known:
    """Paddle leaves an axis alone unless its size is 1, so a size that varies leaves the rank open.

    If its ``fate`` is "free", the readers take any rank. If it is "assumed", a named axis must go.
    """
    shape, named = static_shape(x), axes(axis, x.ndim)
    chosen = sorted(set(named or range(x.ndim)), reverse=True)
    if any(shape[each] == -1 for each in chosen):
        if fate == "free":
            declared = x.ndim - sum(shape[each] in (1, -1 if named else 1) for each in chosen)
            return make("drop_ones", x, axes=chosen, ndim=declared)
        if not named or fate != "assumed":
            raise RankVaries("its result's rank depends on a size; reshape, or fix that size")
    for each in chosen:
        if shape[each] in (1, -1):
            x = nodes.squeeze(x, each)
    return x


@rule("unsqueeze")
def _unsqueeze(x: Known, axis: Any) -> Known:
    for each in integers(axis, "axis"):
        x = nodes.unsqueeze(x, *axes(each, x.ndim + 1))
    return x


@rule("transpose")
def _transpose(x: Known, *, perm: list[int]) -> Any:
    need(len(perm) == x.ndim, "its order leaves out an axis")
    return nodes.transpose(x, axes(perm, x.ndim))


def _pick(x: Known, axis: int, index: Any) -> Known:
    """``x[index]`` along an axis, which stays, with size 1."""
    if are_known(x, index):
        need(-extents(x)[axis] <= index < extents(x)[axis], "its index is out of range")
        return nodes.take(x, axis, index, index + 1 or INT32_MAX)
    return make("slice", x, size(index), size(0), axis=axis, step=1, picks=True)


class _Part(NamedTuple):
    """A slice along several axes."""

    axes: list[int]
    begins: list[Any]
    ends: list[Any]
    steps: list[int]
    picked: list[int]  # the axes along which it takes the one index at its begin

    def node(self, op: str, *tensors: Known) -> IrNode:
        bounds = (nodes.bound(n) for pair in zip(self.begins, self.ends) for n in pair)
        picks = [axis in self.picked for axis in self.axes]
        return make(op, *tensors, *bounds, axes=self.axes, steps=self.steps, picks=picks)


@rule("slice", "strided_slice")
def slice_of(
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
    dropped = sorted((axis % x.ndim for axis in decrease_axis), reverse=True)
    part = _Part([axis % x.ndim for axis in axes], sizes(starts), sizes(ends), steps, dropped)
    # A plan for each place would be a plan for each step of a loop.
    if nodes.depends_on_data(*part.begins, *part.ends):
        x = part.node("read_slice", x)
    else:
        for axis, begin, end, step in zip(*part[:4]):
            x = _pick(x, axis, begin) if axis in dropped else nodes.take(x, axis, begin, end, step)
    for axis in dropped:
        x = nodes.squeeze(x, axis)
    return x


@rule("set_value_with_tensor", "set_value_with_tensor_")
def _set_slice(
    x: Known,
    values: Known,
    starts: Any,
    ends: Any,
    steps: Any,
    *,
    axes: list[int],
    decrease_axes: list[int],
    none_axes: Sequence[int],
) -> Known:
    part = _Part(
        [axis % x.ndim for axis in axes],
        sizes(starts),
        sizes(ends),
        window(*integers(steps, "step")),
        sorted(axis % x.ndim for axis in decrease_axes),
    )
    need(not none_axes and 0 not in part.steps, "it sets more than a plain slice")
    while values.ndim < x.ndim - len(decrease_axes):
        values = nodes.unsqueeze(values, 0)
    for axis in part.picked if values.ndim < x.ndim else ():
        values = nodes.unsqueeze(values, axis)
    need(values.ndim == x.ndim, "its value has more axes than its place")
    if are_known(*part.begins, *part.ends):
        slices = {
            axis: slice(begin, end or INT32_MAX * (axis in part.picked), step)
            for axis, begin, end, step in zip(*part[:4])
        }
        if isinstance(x, np.ndarray) and isinstance(values, np.ndarray):
            changed = np.array(x, np.promote_types(x.dtype, values.dtype))
            changed[tuple(slices.get(axis, slice(None)) for axis in range(x.ndim))] = values
            return changed
        is_plain = (0 <= s.start <= s.stop or s.stop == INT32_MAX for s in slices.values())
        if all(is_plain) and set(part.steps) <= {1}:
            return _with_slices(x, values, list(slices.items()))
    return part.node("write_slice", *nodes.alike(x, values))


def _with_slices(x: Known, values: Known, slices: Sequence[tuple[int, slice]]) -> Known:
    """As a concat, which can be planned with the ops around it."""
    if not slices:
        return nodes.expand(nodes.alike(x, values)[1], extents(x))
    (axis, part), *rest = slices
    middle = _with_slices(nodes.take(x, axis, part.start, part.stop), values, rest)
    return nodes.concat(
        [nodes.take(x, axis, 0, part.start), middle, nodes.take(x, axis, part.stop, INT32_MAX)],
        axis,
    )


@rule("set_value", "set_value_")
def _set_slice_to_numbers(
    x: Known,
    starts: Any,
    ends: Any,
    steps: Any,
    given: Known | None = None,
    *,
    axes: list[int],
    decrease_axes: list[int],
    none_axes: Sequence[int] = (),
    shape: Sequence[int] = (),
    dtype: Any = None,
    **lists: Any,
) -> Known:
    """The legacy IR may give a tensor instead, or a list for each dtype."""
    if given is None:
        given = np.reshape(values := listed(lists), shape if len(values) > 1 else [])
    return _set_slice(
        x, given, starts, ends, steps, axes=axes, decrease_axes=decrease_axes, none_axes=none_axes
    )


@rule("split")
def _split(x: Known, sections: Any, axis: Any, *, num: int = 0) -> list[Known]:
    (along,) = axes(axis, x.ndim)
    whole = extents(x)[along]
    if num:
        part = Size.of("size_divide", whole, num) if isinstance(whole, Size) else whole // num
        lengths = [part] * num
    else:
        # The one that is -1, which may show only at run time, takes what the others leave.
        given = sizes(sections)
        missing = whole - sum(given)
        lengths = [
            n + missing * ((n * -1).at_least(0) if isinstance(n, Size) else int(n < 0))
            for n in given
        ]
    ends = list(itertools.accumulate(lengths))
    return [nodes.take(x, along, begin, end) for begin, end in zip([0, *ends], ends)]


@rule("split_with_num")
def _split_evenly(x: Known, axis: Any, *, num: int) -> list[Known]:
    return _split(x, None, axis, num=num)


@rule("unbind", "unstack")
def _unbind(x: Known, *, axis: int, num: int = 0) -> list[Known]:
    (along,) = axes(axis, x.ndim)
    need(static_shape(x)[along] > 0, "its number of outputs varies")
    return [
        nodes.squeeze(part, along) for part in _split(x, None, along, num=static_shape(x)[along])
    ]


@rule("concat")
def _concat(parts: list[Known], axis: Any) -> Known:
    need(len({part.ndim for part in parts}) == 1, "its inputs differ in rank")
    return nodes.concat(parts, *axes(axis, parts[0].ndim))


@rule("stack")
def _stack(parts: list[Known], *, axis: int) -> Known:
    (along,) = axes(axis, parts[0].ndim + 1)
    return _concat([nodes.unsqueeze(part, along) for part in parts], along)


@rule("roll")
def _roll(x: Known, shifts: Any, *, axis: list[int]) -> Known:
    need(axis, "it rolls the flattened tensor")
    for along, shift in zip(axes(axis, x.ndim), integers(shifts, "shift")):
        whole = extents(x)[along]
        period = whole.at_least(1) if isinstance(whole, Size) else max(whole, 1)
        cut = whole - (shift - shift // period * period)
        x = nodes.concat([nodes.take(x, along, cut, whole), nodes.take(x, along, 0, cut)], along)
    return x


@rule("expand")
def _expand(x: Known, shape: Any) -> Known:
    return nodes.expand(x, [1 if n == -1 else n for n in sizes(shape)])


@rule("expand_as")
def _expand_as(x: Known, y: Known | None, *, target_shape: list[int]) -> Known:
    return _expand(x, target_shape) if y is None else nodes.expand(x, extents(y))


@rule("broadcast_tensors")
def _broadcast_tensors(parts: list[Known]) -> list[Known]:
    return [functools.reduce(nodes.expand, map(extents, parts), x) for x in parts]


@rule("tile")
def _tile(x: Known, repeats: Any) -> Known:
    counts = sizes(repeats)
    while x.ndim < len(counts):
        x = nodes.unsqueeze(x, 0)
    for axis, count in enumerate(counts, x.ndim - len(counts)):
        if isinstance(count, Size) or count != 1:
            shape = extents(x)
            copies = nodes.expand(nodes.unsqueeze(x, axis), [*shape[:axis], count, *shape[axis:]])
            x = nodes.reshape(copies, [*shape[:axis], count * shape[axis], *shape[axis + 1 :]])
    return x


@rule("meshgrid")
def _meshgrid(parts: list[Known]) -> list[Known]:
    shape = [math.prod(extents(x)) for x in parts]
    return [
        nodes.expand(nodes.reshape(x, [shape[i], *[1] * (len(parts) - 1 - i)]), shape)
        for i, x in enumerate(parts)
    ]


@rule("pad")
def _pad(x: Known, pad_value: Any, *, paddings: list[int]) -> IrNode:
    return _padded("pad", x, paddings, value=constant(pad_value, "value").item())


def _padded(op: str, x: Known, pads: Sequence[Any], **attributes: Any) -> IrNode:
    if are_known(*pads):
        return make(op, x, pads=window(*pads), **attributes)
    y = make(op, x, *map(size, pads), **attributes)
    y.shape = tuple(
        n if (before, after) == (0, 0) else -1
        for n, before, after in zip(static_shape(x), pads[::2], pads[1::2])
    )
    return y


@rule("pad3d")
def _pad3d(x: Known, paddings: Any, *, mode: str, pad_value: float, data_format: str) -> Known:
    left, right, top, bottom, front, back = sizes(paddings)
    spatial = [front, back, top, bottom, left, right]
    pads = [0, 0, *spatial, 0, 0] if data_format == "NDHWC" else [0, 0, 0, 0, *spatial]
    if mode != "constant":
        return _padded("pad_edges", x, pads, mode=mode)
    return _pad(x, pad_value, paddings=pads)


def _shuffled(x: Known, data_format: str, split: Any, order: list[int], joined: Any) -> Any:
    """Reshapes NCHW images to ``split(n, c, h, w)``, transposes them, and reshapes them again."""
    need(isinstance(x, IrNode), "its input is a constant")
    images = nodes.transpose(x, [0, 3, 1, 2]) if data_format == "NHWC" else x
    shape = extents(images)
    moved = nodes.transpose(nodes.reshape(images, split(*shape)), order)
    result = nodes.reshape(moved, joined(*shape))
    return nodes.transpose(result, [0, 2, 3, 1]) if data_format == "NHWC" else result


@rule("channel_shuffle")
def _channel_shuffle(x: Known, *, groups: int, data_format: str = "NCHW") -> Any:
    return _shuffled(
        x,
        data_format,
        lambda n, c, h, w: [n, groups, c // groups, h, w],
        [0, 2, 1, 3, 4],
        lambda *shape: shape,
    )


@rule("pixel_shuffle")
def _pixel_shuffle(x: Known, *, upscale_factor: int, data_format: str = "NCHW") -> Any:
    r = upscale_factor
    return _shuffled(
        x,
        data_format,
        lambda n, c, h, w: [n, c // r**2, r, r, h, w],
        [0, 1, 4, 2, 5, 3],
        lambda n, c, h, w: [n, c // r**2, h * r, w * r],
    )
