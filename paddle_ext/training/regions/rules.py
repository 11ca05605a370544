"""The rules that differ in training, where a weight is an input like any other."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._ir.lowering import Rules
from ..._ir.nodes import (
    IrNode,
    Known,
    combine,
    extents,
    make,
    reshape,
    size,
    squeeze,
    tensor,
    unsqueeze,
)
from ..._ir.ops import RULES as FOR_SERVING
from ..._ir.ops import convolutions, norms, products, sampling
from ..._ir.ops.images import by_channel, in_nchw
from ..._ir.ops.logic import compare, where
from ..._ir.ops.operands import need, number, static_shape
from ..._paddle.ties import ties
from .builders import absent, detached, layer, layer_grad, zeros


def _is_weight(x: Known, ndim: int) -> bool:
    return x.ndim == ndim and min(static_shape(x)) > 0


def _convolution(
    op: str, data_format: str, x: Known, weight: Known, bias: Known | None, **attributes: Any
) -> Any:
    need(_is_weight(weight, 4), "its weight's shape varies")
    if op == "conv":
        return in_nchw(data_format, x, lambda images: layer(images, weight, bias, **attributes))
    return in_nchw(data_format, x, lambda images: _transposed(images, weight, **attributes))


def _transposed(
    x: Known, weight: Known, *, output_pads: Sequence[int], **attributes: Any
) -> IrNode:
    """It is the gradient of a convolution whose output is x."""
    strides, pads = attributes["strides"], attributes["pads"]
    need(all(np.less(output_pads, strides)), "its output's padding reaches a stride")
    (batch, _, *sides), (_, outputs, *taps) = extents(x), static_shape(weight)
    grown = [
        (sides[i] - 1) * strides[i] + taps[i] + output_pads[i] - sum(pads[2 * i : 2 * i + 2])
        for i in (0, 1)
    ]
    outline = zeros([batch, outputs * attributes["groups"], *grown])
    return layer_grad(outline, absent(), weight, x, wants=[1, 0, 0], **attributes)[0]


def _matmul(x: Known, y: Known, *, transpose_x: bool = False, transpose_y: bool = False) -> Known:
    if not _is_weight(y, 2) or transpose_x or transpose_y or x.ndim < 2:
        return products.matmul(
            tensor(x), tensor(y), transpose_x=transpose_x, transpose_y=transpose_y
        )
    return layer(x, y)


def _linear(x: Known, weight: Known, bias: Known, *, transpose_weight: bool = False) -> Known:
    return combine("add", _matmul(x, weight, transpose_y=transpose_weight), bias)


def _batch_norm(
    x: Known,
    mean: Known,
    variance: Known,
    scale: Known | None,
    bias: Known | None,
    *,
    momentum: float,
    epsilon: float,
    is_test: bool,
    use_global_stats: bool,
    trainable_statistics: bool,
    data_format: str,
) -> Any:
    need(not (is_test and trainable_statistics), "it uses the batch's statistics in eval()")
    need(isinstance(mean, IrNode) and isinstance(variance, IrNode), "its statistics are constants")
    weights = [
        np.full(static_shape(mean), default) if given is None else given
        for given, default in ((scale, 1), (bias, 0))
    ]

    def normalise(z: Known) -> IrNode:
        batch, _, height, width = extents(z)
        moments = absent() if is_test or use_global_stats else make("moments", z, ndim=2)
        coefficients = make(
            "coefficients",
            moments,
            *weights,
            mean,
            variance,
            size(batch * height * width),
            ndim=2,
            momentum=momentum,
            epsilon=epsilon,
        )
        return make("normalise", z, coefficients)

    added = range(x.ndim, 4) if data_format == "NCHW" else ()  # BatchNorm1D's missing axes
    for axis in added:
        x = unsqueeze(x, axis)
    y = in_nchw(data_format, x, normalise)
    for axis in reversed(added):
        y = squeeze(y, axis)
    return y


def _layer_norm(x: Known, scale: Any, bias: Any, *, epsilon: float, begin_norm_axis: int) -> Known:
    normalised = static_shape(x)[begin_norm_axis:]
    need(-1 not in normalised, "the size of its axes varies")
    count = math.prod(normalised)
    weights = [
        np.full(count, default) if given is None else reshape(given, [count])
        for given, default in ((scale, 1), (bias, 0))
    ]
    return norms.layer_norm(x, weights, count, epsilon, begin_norm_axis)


def dropout_mask(x: Known, rate: float, upscales: bool) -> IrNode:
    gain = 1 / float(1 - np.float32(rate)) if upscales else 1
    return make("dropout_mask", *map(size, extents(x)), ndim=x.ndim, rate=rate, gain=gain)


def _dropout(
    x: Known, given_seed: Any, p: Any, *, is_test: bool, mode: str, seed: int, fix_seed: bool
) -> Any:
    if is_test:
        return FOR_SERVING["dropout"](x, None, p, is_test=True, mode=mode)
    rate = number(p, "probability")
    need(
        given_seed is None and not fix_seed and 0 < rate < 1,
        "it has a seed of its own, or drops all or nothing",
    )
    return combine("multiply", x, dropout_mask(x, rate, mode == "upscale_in_train"))


def _clip(x: Known, low: Any, high: Any) -> Any:
    """A clamp's gradient stops at its bounds, which Paddle's clip may include."""
    clamp = FOR_SERVING["clip"](x, low, high)
    if clamp.op != "clamp" or not ties().clip_includes_bounds:
        return clamp
    low, high = (np.array(clamp.attributes[key], "float32") for key in ("low", "high"))
    return where(compare("less", x, low), low, where(compare("less", high, x), high, x))


def _pool(x: Known, kernel_size: Any, **attributes: Any) -> Any:
    """Where pixels tie, a global max pool gives the first all the gradient. ``max`` does not."""
    y = sampling.pool(x, kernel_size, **attributes)
    extreme = y.inputs[0] if y.op == "transpose" else y
    if extreme.op == "max":
        extreme.op, extreme.attributes = "adaptive_max_pool", {"size": [1, 1]}
    return y


def _prelu(x: Known, alpha: Known, *, mode: str, data_format: str = "NCHW") -> IrNode:
    need(mode != "element", "it has a slope for each element")
    return make("prelu", x, by_channel(alpha, x.ndim, data_format), ndim=x.ndim)


_LEFT_TO_PADDLE = (
    # Their gradients at ties and bounds are not those of the ops that spell them.
    "amax",
    "amin",
    "softshrink",
    "hardshrink",
    "thresholded_relu",
    # Paddle gives these a gradient of 0 at 0. Spelt out with a root, they would give NaN.
    "p_norm",
    "std",
)

RULES: Rules = {
    **{op: rule for op, rule in FOR_SERVING.items() if op not in _LEFT_TO_PADDLE},
    "share_data_": detached,
    **convolutions.rules_for(_convolution),
    **dict.fromkeys(["matmul", "bmm"], _matmul),
    "linear_v2": _linear,
    "batch_norm": _batch_norm,
    "layer_norm": _layer_norm,
    "dropout": _dropout,
    "clip": _clip,
    "prelu": _prelu,
    **dict.fromkeys(["pool2d", "max_pool2d_with_index"], _pool),
}
