"""Rules for arithmetic, activations, norms and matrix products."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .operands import RULES, axes, constant, need, rule, static_shape
from .terms import (
    Array,
    Known,
    Term,
    along_last_axis,
    combine,
    extents,
    make,
    reshape,
    squeeze,
    transpose,
    unsqueeze,
)


def _function(op: str, fold: Callable[[Array], Any], *numbers: float) -> Callable[[Known], Known]:
    def apply(x: Known) -> Known:
        if isinstance(x, Term) or x.dtype.kind != "f":
            return make(op, x, numbers=numbers)
        with np.errstate(all="ignore"):
            return np.asarray(fold(x))

    return apply


def _operator(op: str, x: Known, y: Known, *, axis: int = -1) -> Known:
    """The legacy IR can line the shorter shape up at any axis."""
    ndim = max(x.ndim, y.ndim)

    def aligned(operand: Known) -> Known:
        for _ in range(ndim - axis - operand.ndim if axis >= 0 else 0):
            operand = unsqueeze(operand, operand.ndim)
        return operand

    return combine(op, aligned(x), aligned(y))


RULES.update(
    {name: _function(name, getattr(np, name)) for name in ("tanh", "exp", "abs", "log")},
    erf=lambda x: make("erf", x),
    silu=lambda x: make("swish", x),
    sigmoid=_function("sigmoid", lambda x: 1 / (1 + np.exp(-x))),
    relu=_function("clamp", lambda x: np.maximum(x, 0), 0, math.inf),
    sqrt=_function("power", np.sqrt, 0.5),
    rsqrt=_function("power", lambda x: 1 / np.sqrt(x), -0.5),
    square=lambda x: combine("multiply", x, x),
    add_n=lambda parts: functools.reduce(functools.partial(combine, "add"), parts),
    **{
        name: functools.partial(_operator, name)
        for name in ("add", "subtract", "multiply", "divide", "floor_divide", "maximum", "minimum")
    },
)


def _number(x: Any, name: str) -> float:
    array = constant(x, name)
    need(array.size == 1 and not np.isnan(array.item()), f"its {name} is not one number")
    return float(array.item())


@rule("relu6")
def _relu6(x: Known, *, threshold: float = 6) -> Term:
    return make("clamp", x, numbers=[0, threshold])


@rule("clip")
def _clip(x: Known, low: Any, high: Any) -> Term:
    bounds = [_number(low, "bound"), _number(high, "bound")]
    need(bounds[0] <= bounds[1], "its bounds are the wrong way round")
    return make("clamp", x, numbers=bounds)


@rule("hardtanh")
def _hardtanh(x: Known, *, t_min: float, t_max: float) -> Term:
    return _clip(x, t_min, t_max)


@rule("hardsigmoid")
def _hardsigmoid(x: Known, *, slope: float = 0.2, offset: float = 0.5) -> Term:
    return make("hardsigmoid", x, numbers=[slope, offset])


@rule("hardswish")
def _hardswish(x: Known, *, threshold: float = 6, scale: float = 6, offset: float = 3) -> Term:
    need((threshold, scale, offset) == (6, 6, 3), "its constants are unusual")
    return make("hardswish", x, numbers=[1 / 6, 0.5])


@rule("swish")
def _swish(x: Known, *, beta: float = 1) -> Term:
    need(beta == 1, "its beta is not 1")
    return make("swish", x)


@rule("mish")
def _mish(x: Known, **attributes: float) -> Term:
    need(list(attributes.values()) == [20], "its threshold is not 20")  # PIR calls it `lambda`
    return make("mish", x)


@rule("gelu")
def _gelu(x: Known, *, approximate: bool = False) -> Term:
    return make("gelu_tanh" if approximate else "gelu", x)


@rule("leaky_relu")
def _leaky_relu(x: Known, *, negative_slope: float) -> Term:
    return make("leaky_relu", x, numbers=[negative_slope])


def _by_channel(values: Array, ndim: int, data_format: str) -> Array:
    if ndim == 0:
        return values.reshape(())
    return values.reshape(-1, *[1] * (0 if data_format.endswith("C") else ndim - 2))


@rule("prelu")
def _prelu(x: Known, alpha: Any, *, mode: str, data_format: str = "NCHW") -> Term:
    need(mode != "element", "it has a slope for each element")
    return make("prelu", x, _by_channel(constant(alpha, "slope"), x.ndim, data_format), ndim=x.ndim)


@rule("elementwise_pow", "pow")
def _power(x: Known, y: Any, *, axis: int = -1) -> Known:
    exponent = _number(y, "exponent")
    if exponent in (2, 3):
        return functools.reduce(functools.partial(combine, "multiply"), [x] * int(exponent))
    return make("power", x, numbers=[exponent])


@rule("scale")
def _scale(x: Known, factor: Any, *, bias: float = 0, bias_after_scale: bool = True) -> Known:
    scale = _number(factor, "factor")
    shift = bias if bias_after_scale else bias * scale
    if isinstance(x, Term):
        return make("affine", x, numbers=[scale, shift])
    if x.dtype.kind == "f":
        return np.asarray(x * scale + shift)
    need(scale.is_integer() and float(shift).is_integer(), "it scales integers by a fraction")
    return np.asarray(x * int(scale) + int(shift))


@rule("dropout")
def _dropout(
    x: Known,
    _seed: Any = None,
    p: Any = None,
    *,
    is_test: bool,
    mode: str = "downgrade_in_infer",
    seed: int = 0,
    fix_seed: bool = False,
) -> Known:
    need(is_test, "it was exported in training mode")
    return x if mode == "upscale_in_train" else _scale(x, 1 - _number(p, "probability"))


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
        use_global_stats or (is_test and not trainable_statistics), "it uses the batch's statistics"
    )
    mean, variance, scale, bias = (
        _by_channel(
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
        return make("layer_norm", x, *weights, numbers=[epsilon])
    rows = reshape(x, [*extents(x)[:begin_norm_axis], count])
    return reshape(make("layer_norm", rows, *weights, numbers=[epsilon]), extents(x))


@rule("softmax")
def _softmax(x: Known, *, axis: int = -1, data_format: str = "") -> Any:
    return along_last_axis(x, axes(axis, x.ndim)[0], "softmax")


def _reduction(
    op: str, x: Known, axis: Any, *, keepdim: bool, reduce_all: bool = False, dtype: Any = None
) -> Known:
    chosen = sorted(set([] if reduce_all else axes(axis, x.ndim)) or range(x.ndim))
    result: Known = make(op, x, numbers=chosen)
    for each in [] if keepdim else chosen[::-1]:
        result = squeeze(result, each)
    return result


RULES.update({name: functools.partial(_reduction, name) for name in ("mean", "sum", "max", "min")})


@rule("matmul", "bmm")
def _matmul(
    x: Known, y: Known, *, transpose_x: bool = False, transpose_y: bool = False, alpha: float = 1
) -> Known:
    def flipped(matrix: Known, is_flipped: bool) -> Any:
        *batch, rows, columns = range(matrix.ndim)
        return transpose(matrix, [*batch, columns, rows]) if is_flipped else matrix

    if y.ndim == 1 and x.ndim >= 2:
        return squeeze(
            _matmul(x, unsqueeze(y, 1), transpose_x=transpose_x, alpha=alpha), x.ndim - 1
        )
    need(min(x.ndim, y.ndim) >= 2, "it multiplies a vector")
    x, y = flipped(x, transpose_x), flipped(y, transpose_y)
    if isinstance(y, np.ndarray) and y.ndim == 2 and y.size:
        return _scale(make("linear", x, y, np.zeros(y.shape[1])), alpha)
    return _scale(make("matmul", x, y), alpha)
