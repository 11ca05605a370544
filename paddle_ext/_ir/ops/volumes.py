"""Rules for volumes and clips. The runtime knows only images, so each slice becomes one."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..._native.checks import INT32_MAX
from ..nodes import (
    Known,
    combine,
    concat,
    extents,
    make,
    move_axis,
    reshape,
    take,
    transpose,
)
from .operands import RULES, constant, integers, need, rule, sizes, static_shape, window
from .sampling import pool, resize

_DEPTH = 2


def _in_ncdhw(data_format: str, x: Known, apply: Callable[[Known], Known]) -> Any:
    need(x.ndim == 5, "its input is not 5-D")
    return move_axis(apply(move_axis(x, -1, 1)), 1, -1) if data_format == "NDHWC" else apply(x)


def _by_slices(x: Known, apply: Callable[[Known], Known]) -> Any:
    """Applies a function of images to each slice."""
    batch, channels, depth, *sides = extents(x)
    y = apply(reshape(transpose(x, [0, 2, 1, 3, 4]), [batch * depth, channels, *sides]))
    return transpose(reshape(y, [batch, depth, *extents(y)[1:]]), [0, 2, 1, 3, 4])


def _along_depth(x: Known, apply: Callable[[Known], Known]) -> Known:
    """Applies a function of images to one whose rows are the slices."""
    *leading, height, width = extents(x)
    y = apply(reshape(x, [*leading, height * width]))
    return reshape(y, [*extents(y)[:3], height, width])


def _padded(x: Known, axis: int, before: int, after: int) -> Known:
    pads = [0] * 2 * axis + window(before, after) + [0] * 2 * (x.ndim - 1 - axis)
    return make("pad", x, value=0, pads=pads) if before or after else x


def _pads(paddings: Sequence[int], algorithm: str) -> list[int]:
    """Before and after, for each of the three axes."""
    need(algorithm != "SAME", "its padding is SAME")
    pads = list(paddings) if len(paddings) == 6 else np.repeat(paddings, 2).tolist()
    return [0] * 6 if algorithm == "VALID" else window(*pads)


@rule("conv3d")
def _conv(
    x: Known,
    weight: Any,
    *,
    strides: list[int],
    paddings: list[int],
    dilations: list[int],
    groups: int,
    padding_algorithm: str = "EXPLICIT",
    data_format: str = "NCDHW",
) -> Any:
    filters, pads = constant(weight, "weight"), _pads(paddings, padding_algorithm)
    taps = range(0, filters.shape[_DEPTH] * dilations[0], dilations[0])

    def planar(slices: Known, own: Any) -> Any:
        settings: dict[str, Any] = {
            "strides": window(*strides[1:]),
            "dilations": window(*dilations[1:]),
        }
        settings |= {"pads": pads[2:], "same": False, "groups": groups}
        return _by_slices(slices, lambda y: make("conv", y, own, np.zeros(len(own)), **settings))

    def convolve(volume: Known) -> Any:
        padded = _padded(volume, _DEPTH, *pads[:2])
        seen = [
            take(padded, _DEPTH, t, t - taps[-1] or INT32_MAX, *window(strides[0])) for t in taps
        ]
        if groups == 1 and len(seen) > 1:  # one product, whose channels are those of every tap
            return planar(concat(seen, 1), np.concatenate(np.moveaxis(filters, _DEPTH, 0), 1))
        parts = map(planar, seen, np.moveaxis(filters, _DEPTH, 0))
        return functools.reduce(functools.partial(combine, "add"), parts)

    return _in_ncdhw(data_format, x, convolve)


@rule("conv3d_transpose")
def _conv_transpose(
    x: Known,
    weight: Any,
    *,
    strides: list[int],
    paddings: list[int],
    dilations: list[int],
    groups: int,
    output_padding: Sequence[int] = (),
    output_size: Sequence[int] = (),
    padding_algorithm: str = "EXPLICIT",
    data_format: str = "NCDHW",
) -> Any:
    """Slice d reaches the slices from d * stride on. Each stride's worth of taps is one layer."""
    need(not output_size, "it is given its output's size")
    need(list(dilations) == [1, 1, 1] and groups == 1, "it is dilated, or has groups")
    filters, pads = constant(weight, "weight"), _pads(paddings, padding_algorithm)
    (stride, *across), (extra, *extras) = window(*strides), window(*(output_padding or [0] * 3))
    channels, taps = filters.shape[1:3]
    firsts = range(0, taps, stride)

    def layer(volume: Known, first: int) -> Known:
        own = np.concatenate(np.moveaxis(filters[:, :, first : first + stride], _DEPTH, 0), 1)
        settings: dict[str, Any] = {
            "strides": across,
            "dilations": [1, 1],
            "pads": pads[2:],
            "output_pads": extras,
        }
        bias, count = np.zeros(own.shape[1]), own.shape[1] // channels
        y = _by_slices(volume, lambda y: make("conv_transpose", y, own, bias, groups=1, **settings))
        batch, _, depth, *sides = extents(y)
        phases = _padded(reshape(y, [batch, count, channels, depth, *sides]), 1, 0, stride - count)
        whole = reshape(move_axis(phases, 1, 3), [batch, channels, depth * stride, *sides])
        return _padded(whole, _DEPTH, first, firsts[-1] - first + extra)

    def convolve(volume: Known) -> Known:
        parts = (layer(volume, first) for first in firsts)
        total = functools.reduce(functools.partial(combine, "add"), parts)
        unreached = firsts[-1] + stride - taps
        return take(total, _DEPTH, pads[0], -(unreached + pads[1]) or INT32_MAX)

    return _in_ncdhw(data_format, x, convolve)


@rule("pool3d", "max_pool3d_with_index")
def _pool(
    x: Known,
    size: Any = None,
    *,
    strides: list[int],
    paddings: list[int],
    kernel_size: Any = None,
    padding_algorithm: str = "EXPLICIT",
    data_format: str = "NCDHW",
    pooling_type: str = "max",
    ceil_mode: bool = False,
    exclusive: bool = True,
    global_pooling: bool = False,
    adaptive: bool = False,
) -> Any:
    """A window's largest number, and its mean, may be found one axis after another."""
    taps = integers(kernel_size if size is None else size, "window")
    if global_pooling:
        taps, adaptive = [1, 1, 1], True
    pads = _pads(paddings, padding_algorithm)
    planar = functools.partial(
        pool, pooling_type=pooling_type, ceil_mode=ceil_mode, exclusive=exclusive, adaptive=adaptive
    )

    def pooled(volume: Known) -> Known:
        y = _by_slices(
            volume, lambda y: planar(y, taps[1:], strides=strides[1:], paddings=pads[2:])
        )
        rows = [taps[0], taps[1] * taps[2] if adaptive else 1]
        if not adaptive and [taps[0], strides[0], *pads[:2]] == [1, 1, 0, 0]:
            return y  # type: ignore[no-any-return]
        return _along_depth(
            y, lambda y: planar(y, rows, strides=[strides[0], 1], paddings=[*pads[:2], 0, 0])
        )

    return _in_ncdhw(data_format, x, pooled)


def _resize(
    op: str,
    x: Known,
    out_size: Any,
    size_list: Any,
    scale_tensor: Any,
    *,
    align_corners: bool,
    align_mode: int,
    interp_method: str,
    out_d: int = -1,
    out_h: int = -1,
    out_w: int = -1,
    scale: Sequence[float] = (),
    data_format: str = "NCHW",
) -> Any:
    """Of signals, images and volumes."""
    count, given = x.ndim - 2, size_list or out_size
    factors = list(scale if scale_tensor is None else constant(scale_tensor, "scale").ravel())
    need(given is None or not factors, "it is given both a size and a scale")
    target = (
        [0] * count
        if factors
        else sizes([out_d, out_h, out_w][-count:] if given is None else given)
    )
    factors = [float(n) for n in factors or [0]] * (1 if len(factors) > 1 else count)
    need(len(target) == len(factors) == count <= 3, "it does not resize each axis of its images")
    is_centred = op == "resize_bilinear" and align_mode == 0 and not align_corners
    planar = functools.partial(resize, op, align_corners=align_corners, centred=is_centred)

    def rows_only(y: Known) -> Known:
        return planar(y, [target[0], extents(y)[3]], [factors[0], 0])

    y = move_axis(x, -1, 1) if data_format.endswith("C") else x
    if count == 1:
        y = reshape(y := rows_only(reshape(y, [*extents(y), 1])), extents(y)[:3])
    elif count == 2:
        y = planar(y, target, factors)
    else:
        y = _by_slices(_along_depth(y, rows_only), lambda y: planar(y, target[1:], factors[1:]))
    return move_axis(y, 1, -1) if data_format.endswith("C") else y


RULES["nearest_interp"] = functools.partial(_resize, "resize_nearest")
for _kind in ("linear", "bilinear", "trilinear"):
    RULES[f"{_kind}_interp"] = functools.partial(_resize, "resize_bilinear")


@rule("temporal_shift")
def _temporal_shift(
    x: Known, *, seg_num: int, shift_ratio: float, data_format: str = "NCHW"
) -> Any:
    """Some channels come from the frame before, and as many from the one after."""
    axis = 3 if data_format == "NHWC" else 1
    need((channels := static_shape(x)[axis]) > 0, "its input's channels vary")
    first, second = (int(np.float32(n * channels) * np.float32(shift_ratio)) for n in (1, 2))
    frames, *rest = extents(x)
    clips = reshape(x, [frames // seg_num, seg_num, *rest])
    parts = [
        _padded(take(take(clips, axis + 1, 0, first), 1, 0, seg_num - 1), 1, 1, 0),
        _padded(take(take(clips, axis + 1, first, second), 1, 1, seg_num), 1, 0, 1),
        take(clips, axis + 1, second, channels),
    ]
    return reshape(concat(parts, axis + 1), extents(x))
