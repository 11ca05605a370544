"""Rules for convolutions, pools and resizes. Terms know NCHW only; transposing costs nothing."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from .operands import RULES, constant, integers, need, rule, sizes, static_shape, window
from .terms import Known, Term, extents, make, reshape, size, transpose


def _on_images(op: str, x: Known, *more: Known, numbers: Sequence[float], data_format: str) -> Any:
    need(x.ndim == 4, "its input is not 4-D")
    if data_format != "NHWC":
        return make(op, x, *more, numbers=numbers)
    return transpose(make(op, transpose(x, [0, 3, 1, 2]), *more, numbers=numbers), [0, 2, 3, 1])


def _pads(paddings: Sequence[int], algorithm: str) -> list[int]:
    """Top, bottom, left and right."""
    if algorithm != "EXPLICIT":
        return [0] * 4
    return window(*(paddings if len(paddings) == 4 else np.repeat(paddings, 2).tolist()))


def _filters(weight: Any) -> Any:
    filters = constant(weight, "weight")
    need(filters.ndim == 4 and filters.size, "its weight is not 4-D")
    return filters


@rule("conv2d", "depthwise_conv2d")
def _conv(
    x: Known,
    weight: Any,
    *,
    strides: list[int],
    paddings: list[int],
    dilations: list[int],
    groups: int,
    padding_algorithm: str = "EXPLICIT",
    data_format: str = "NCHW",
) -> Any:
    is_same, filters = padding_algorithm == "SAME", _filters(weight)
    # Paddle ignores dilation under SAME.
    steps = window(*strides, *([1, 1] if is_same else dilations))
    numbers = [*steps, *_pads(paddings, padding_algorithm), is_same, groups]
    return _on_images(
        "conv", x, filters, np.zeros(len(filters)), numbers=numbers, data_format=data_format
    )


@rule("paddle_ext_depthwise_conv2d", "paddle_ext_depthwise_conv2d_bias")
def _our_conv(
    x: Known,
    weight: Any,
    bias: Any = None,
    *,
    strides: list[int],
    paddings: list[int],
    dilations: list[int],
    same_padding: bool,
    channels_last: bool,
    cube_math_type: int,
    wanted: int,
) -> Any:
    filters = _filters(weight)
    channels = strides[2] if len(strides) > 2 else static_shape(x)[-1 if channels_last else 1]
    need(channels > 0, "its input's channels vary")
    offsets = np.zeros(len(filters)) if bias is None else constant(bias, "bias")
    numbers = [*window(*strides[:2], *dilations, *paddings), same_padding, channels]
    return _on_images(
        "conv",
        x,
        filters,
        offsets,
        numbers=numbers,
        data_format="NHWC" if channels_last else "NCHW",
    )


@rule("conv2d_transpose", "depthwise_conv2d_transpose")
def _conv_transpose(
    x: Known,
    weight: Any,
    output_size: Any,
    *,
    strides: list[int],
    paddings: list[int],
    dilations: list[int],
    groups: int,
    output_padding: Sequence[int] = (),
    padding_algorithm: str = "EXPLICIT",
    data_format: str = "NCHW",
) -> Any:
    need(output_size is None or not sizes(output_size), "it is given its output's size")
    need(padding_algorithm != "SAME", "its padding is SAME")
    # Our kernel would multiply the gaps by zero, which is slow and spreads a NaN.
    need(list(dilations) == [1, 1], "it is dilated")
    filters, pads = _filters(weight), _pads(paddings, padding_algorithm)
    numbers = [*window(*strides, *dilations, *pads, *(output_padding or [0, 0])), groups]
    offsets = np.zeros(filters.shape[1] * groups)
    return _on_images(
        "conv_transpose", x, filters, offsets, numbers=numbers, data_format=data_format
    )


@rule("pool2d", "max_pool2d_with_index")
def _pool(
    x: Known,
    kernel_size: Any,
    *,
    strides: list[int],
    paddings: list[int],
    pooling_type: str = "max",
    ceil_mode: bool = False,
    exclusive: bool = True,
    global_pooling: bool = False,
    adaptive: bool = False,
    padding_algorithm: str = "EXPLICIT",
    data_format: str = "NCHW",
) -> Any:
    need(pooling_type in ("max", "avg"), f"it is an {pooling_type} pool")
    taps, takes_max = window(*integers(kernel_size, "window")), pooling_type == "max"
    op, numbers = "max_pool" if takes_max else "average_pool", taps
    if global_pooling or (adaptive and taps == [1, 1]):
        op, numbers = "max" if takes_max else "mean", [2, 3]
    elif adaptive:
        op = f"adaptive_{op}"
    else:
        pads = _pads(paddings, padding_algorithm)
        numbers = [
            *window(*strides),
            *taps,
            *pads,
            padding_algorithm == "SAME",
            ceil_mode,
            exclusive,
        ]
    return _on_images(op, x, numbers=numbers, data_format=data_format)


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
    factors = (
        list(scale) if scale_tensor is None else constant(scale_tensor, "scale").ravel().tolist()
    )
    given = size_list or out_size
    need(given is None or not factors, "it is given both a size and a scale")
    target = [0, 0] if factors else [out_h, out_w] if given is None else sizes(given)
    factors = (factors or [0]) * (1 if len(factors) > 1 else 2)
    need(len(target) == len(factors) == 2, "it does not resize two axes")
    is_centred = op == "resize_bilinear" and align_mode == 0 and not align_corners
    return _on_images(
        op,
        x,
        *map(size, target),
        numbers=[*factors, align_corners, is_centred],
        data_format=data_format,
    )


RULES.update(
    {
        f"{kind}_interp": functools.partial(_resize, f"resize_{kind}")
        for kind in ("nearest", "bilinear")
    }
)


def _shuffled(x: Known, data_format: str, split: Any, order: list[int], joined: Any) -> Any:
    """Reshapes NCHW images to ``split(n, c, h, w)``, transposes them, and reshapes them again."""
    need(isinstance(x, Term), "its input is a constant")
    images = transpose(x, [0, 3, 1, 2]) if data_format == "NHWC" else x
    shape = extents(images)
    result = reshape(transpose(reshape(images, split(*shape)), order), joined(*shape))
    return transpose(result, [0, 2, 3, 1]) if data_format == "NHWC" else result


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
