"""Rules for convolutions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..terms import Array, Known
from .images import on_images, pads_of
from .operands import constant, need, rule, sizes, static_shape, window


def _filters(weight: Any) -> Array:
    filters = constant(weight, "weight")
    need(filters.ndim == 4 and filters.size, "its weight is not 4-D")
    return filters


# The last is what a CUDA build writes under FLAGS_use_accuracy_compatible_kernel.
@rule("conv2d", "depthwise_conv2d", "depthwise_conv2d_bias")
def _conv(
    x: Known,
    weight: Any,
    bias: Any = None,
    *,
    strides: list[int],
    paddings: list[int],
    dilations: list[int],
    groups: int,
    padding_algorithm: str = "EXPLICIT",
    data_format: str = "NCHW",
) -> Any:
    is_same, filters = padding_algorithm == "SAME", _filters(weight)
    return on_images(
        "conv",
        data_format,
        x,
        filters,
        np.zeros(len(filters)) if bias is None else constant(bias, "bias"),
        strides=window(*strides),
        dilations=[1, 1] if is_same else window(*dilations),  # Paddle ignores them under SAME
        pads=pads_of(paddings, padding_algorithm),
        same=is_same,
        groups=groups,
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
    return on_images(
        "conv",
        "NHWC" if channels_last else "NCHW",
        x,
        filters,
        np.zeros(len(filters)) if bias is None else constant(bias, "bias"),
        strides=window(*strides[:2]),
        dilations=window(*dilations),
        pads=window(*paddings),
        same=same_padding,
        groups=channels,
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
    filters = _filters(weight)
    return on_images(
        "conv_transpose",
        data_format,
        x,
        filters,
        np.zeros(filters.shape[1] * groups),
        strides=window(*strides),
        dilations=window(*dilations),
        pads=pads_of(paddings, padding_algorithm),
        output_pads=window(*(output_padding or [0, 0])),
        groups=groups,
    )
