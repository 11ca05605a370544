"""Rules for norms and softmax."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..terms import Known, along_last_axis, combine, extents, make, reshape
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
    if len(normalised) == 1:
        return make("layer_norm", x, *weights, epsilon=epsilon)
    rows = reshape(x, [*extents(x)[:begin_norm_axis], count])
    return reshape(make("layer_norm", rows, *weights, epsilon=epsilon), extents(x))


@rule("softmax")
def _softmax(x: Known, *, axis: int = -1, data_format: str = "") -> Any:
    return along_last_axis(x, axes(axis, x.ndim)[0], "softmax")


@rule("log_softmax")
def _log_softmax(x: Known, *, axis: int) -> Any:
    return along_last_axis(x, axes(axis, x.ndim)[0], "log_softmax")
