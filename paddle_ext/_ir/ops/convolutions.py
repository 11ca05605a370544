"""Rules for convolutions."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..nodes import IrNode, Known, extents, make, reshape
from .images import in_nchw, on_images, pads_of
from .operands import RULES, constant, need, sizes, static_shape, window

# Takes "conv" or "conv_transpose", the data format, x, the weight, a bias or None, and attributes.
Builder = Callable[..., Any]


def _conv(
    build: Builder,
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
    is_same = padding_algorithm == "SAME"
    return build(
        "conv",
        data_format,
        x,
        weight,
        bias,
        strides=window(*strides),
        dilations=[1, 1] if is_same else window(*dilations),  # Paddle ignores them under SAME
        pads=pads_of(paddings, padding_algorithm),
        same=is_same,
        groups=groups,
    )


def _our_conv(
    build: Builder,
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
    channels = strides[2] if len(strides) > 2 else static_shape(x)[-1 if channels_last else 1]
    need(channels > 0, "its input's channels vary")
    return build(
        "conv",
        "NHWC" if channels_last else "NCHW",
        x,
        weight,
        bias,
        strides=window(*strides[:2]),
        dilations=window(*dilations),
        pads=window(*paddings),
        same=same_padding,
        groups=channels,
    )


def _conv_transpose(
    build: Builder,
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
    # Our kernel would multiply the gaps by zero, which is slow.
    need(list(dilations) == [1, 1], "it is dilated")
    return build(
        "conv_transpose",
        data_format,
        x,
        weight,
        None,
        strides=window(*strides),
        dilations=window(*dilations),
        pads=pads_of(paddings, padding_algorithm),
        output_pads=window(*(output_padding or [0, 0])),
        groups=groups,
    )


def rules_for(build: Builder) -> dict[str, Callable[..., Any]]:
    families: dict[Callable[..., Any], tuple[str, ...]] = {
        # The last is what a CUDA build writes under FLAGS_use_accuracy_compatible_kernel.
        _conv: ("conv2d", "depthwise_conv2d", "depthwise_conv2d_bias"),
        _our_conv: ("paddle_ext_depthwise_conv2d", "paddle_ext_depthwise_conv2d_bias"),
        _conv_transpose: ("conv2d_transpose", "depthwise_conv2d_transpose"),
    }
    return {op: functools.partial(read, build) for read, ops in families.items() for op in ops}


def _as_product(
    x: Known, weight: IrNode, strides: list[int], pads: list[int], groups: int, **_: Any
) -> Known:
    """SOLOv2 predicts a 1x1 filter for each object."""
    is_pointwise = static_shape(weight)[2:] == (1, 1) and (strides, groups) == ([1, 1], 1)
    need(is_pointwise and not any(pads), "its weight is not a constant")
    (batch, inputs, height, width), outputs = extents(x), extents(weight)[0]
    pixels = reshape(x, [batch, inputs, height * width])
    y = make("matmul", reshape(weight, [outputs, inputs]), pixels)
    return reshape(y, [batch, outputs, height, width])


def _with_constants(
    op: str, data_format: str, x: Known, weight: Any, bias: Any, **attributes: Any
) -> Any:
    if isinstance(weight, IrNode) and op == "conv" and bias is None:
        return in_nchw(data_format, x, lambda images: _as_product(images, weight, **attributes))
    filters = constant(weight, "weight")
    need(filters.ndim == 4 and filters.size, "its weight is not 4-D")
    outputs = len(filters) if op == "conv" else filters.shape[1] * attributes["groups"]
    shift = np.zeros(outputs) if bias is None else constant(bias, "bias")
    return on_images(op, data_format, x, filters, shift, **attributes)


RULES.update(rules_for(_with_constants))
