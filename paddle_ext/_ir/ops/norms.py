"""Rules for norms and softmax."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..nodes import (
    Known,
    affine,
    along_last_axis,
    combine,
    expand,
    extents,
    make,
    move_axis,
    reshape,
)
from .images import by_channel
from .operands import axes, constant, need, rule, static_shape


@rule("batch_norm")
def _batch_norm(
    x: Known,
    mean: Any,
    variance: Any,
    scale: Any,
    bias: Any,
    *,
    epsilon: float,
    is_test: bool = False,
    use_global_stats: bool = False,
    trainable_statistics: bool = False,
    data_format: str = "NCHW",
    momentum: float = 0,
) -> Known:
    need(
        use_global_stats or (is_test and not trainable_statistics),
        "it uses the batch's statistics; call eval() before exporting",
    )
    mean, variance, scale, bias = (
        by_channel(
            constant(default if value is None else value, "weight").astype("float64"),
            x.ndim,
            data_format,
        )
        for value, default in ((mean, 0), (variance, 1), (scale, 1), (bias, 0))
    )
    with np.errstate(all="ignore"):
        gain = scale / np.sqrt(variance + epsilon)
        return combine("add", combine("multiply", x, gain), bias - mean * gain)


@rule("layer_norm")
def _layer_norm(x: Known, scale: Any, bias: Any, *, epsilon: float, begin_norm_axis: int) -> Known:
    normalised = static_shape(x)[begin_norm_axis:]
    count = math.prod(normalised) if scale is None else constant(scale, "weight").size
    need(scale is not None or -1 not in normalised, "the size of its axes varies")
    weights = [
        np.full(count, default) if value is None else constant(value, "weight").ravel()
        for value, default in ((scale, 1), (bias, 0))
    ]
    return layer_norm(x, weights, count, epsilon, begin_norm_axis)


def layer_norm(x: Known, weights: list[Any], count: int, epsilon: float, first_axis: int) -> Known:
    """The runtime normalises one axis, so those from ``first_axis`` on become one of ``count``."""
    if len(static_shape(x)[first_axis:]) == 1:
        return make("layer_norm", x, *weights, epsilon=epsilon)
    rows = reshape(x, [*extents(x)[:first_axis], count])
    return reshape(make("layer_norm", rows, *weights, epsilon=epsilon), extents(x))


@rule("softmax")
def _softmax(x: Known, *, axis: int = -1, data_format: str = "") -> Any:
    return along_last_axis(x, axes(axis, x.ndim)[0], "softmax")


@rule("log_softmax")
def _log_softmax(x: Known, *, axis: int) -> Any:
    return along_last_axis(x, axes(axis, x.ndim)[0], "log_softmax")


@rule("group_norm")
def _group_norm(
    x: Known, scale: Any, bias: Any, *, epsilon: float, groups: Any, data_format: str = "NCHW"
) -> Any:
    """Sums run over the pixels first, which suits any layout."""
    channel = x.ndim - 1 if data_format.endswith("C") else 1
    x = move_axis(x, channel, 1)
    batch, channels, *pixels = extents(x)

    def mean_of_group(y: Known) -> Known:
        means = make("mean", y, axes=list(range(2, x.ndim)))
        if groups is None:
            return means
        grouped = reshape(means, [batch, groups, channels // groups])
        spread = expand(make("mean", grouped, axes=[2]), extents(grouped))
        return reshape(spread, [batch, channels, *[1] * len(pixels)])

    deviation = combine("subtract", x, mean_of_group(x))
    variance = mean_of_group(combine("multiply", deviation, deviation))
    gain: Known = make("power", affine(variance, shift=epsilon), exponent=-0.5)
    if scale is not None:
        gain = combine("multiply", gain, by_channel(scale, x.ndim, "NCHW"))
    y = combine("multiply", deviation, gain)
    if bias is not None:
        y = combine("add", y, by_channel(bias, x.ndim, "NCHW"))
    return move_axis(y, 1, channel)


@rule("instance_norm")
def _instance_norm(x: Known, scale: Any, bias: Any, *, epsilon: float) -> Any:
    return _group_norm(x, scale, bias, epsilon=epsilon, groups=None)
