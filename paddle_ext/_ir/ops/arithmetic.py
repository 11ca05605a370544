"""Rules for functions of one number, and operators on two."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._paddle import HAS_PIR
from ..nodes import IrNode, Known, affine, are_known, combine, dtype_of, make, unsqueeze
from .images import by_channel
from .operands import RULES, constant, need, number, rule


def _function(op: str, **attributes: Any) -> Callable[[Known], Known]:
    return lambda x: make(op, x, **attributes)


def _operator(op: str, x: Known, y: Known, *, axis: int = -1) -> Known:
    """The legacy IR can line the shorter shape up at any axis."""
    ndim = max(x.ndim, y.ndim)
    need(op != "floor_divide" or HAS_PIR or are_known(x, y), "Paddle 2 rounds it towards zero")

    def aligned(operand: Known) -> Known:
        for _ in range(ndim - axis - operand.ndim if axis >= 0 else 0):
            operand = unsqueeze(operand, operand.ndim)
        return operand

    return combine(op, aligned(x), aligned(y))


RULES.update(
    {name: _function(name) for name in ("tanh", "exp", "log", "erf", "sigmoid")},
    reciprocal=lambda x: combine("divide", np.ones((), "float32"), x),
    silu=_function("swish"),
    relu=_function("clamp", low=0, high=math.inf),
    sqrt=_function("power", exponent=0.5),
    rsqrt=_function("power", exponent=-0.5),
    square=lambda x: combine("multiply", x, x),
    add_n=lambda parts: functools.reduce(functools.partial(combine, "add"), parts),
    **{
        name: functools.partial(_operator, name)
        for name in (
            "add",
            "subtract",
            "multiply",
            "divide",
            "floor_divide",
            "remainder",
            "maximum",
            "minimum",
        )
    },
)


@rule("abs")
def _abs(x: Known) -> Known:
    if dtype_of(x) == "float32":
        return make("abs", x)
    return combine("maximum", x, combine("multiply", x, np.array(-1)))


@rule("relu6")
def _relu6(x: Known, *, threshold: float = 6) -> IrNode:
    return make("clamp", x, low=0, high=threshold)


@rule("clip")
def _clip(x: Known, low: Any, high: Any) -> Known:
    low, high = number(low, "bound"), number(high, "bound")
    need(low <= high, "its bounds are the wrong way round")
    if dtype_of(x) != "float32":
        bounds = np.clip([low, high], -(2**31), 2**31 - 1)
        need(dtype_of(x) == "int32" or all(np.abs(bounds) < 2**31 - 1), "a bound is too far")
        return combine("minimum", combine("maximum", x, np.array(bounds[0])), np.array(bounds[1]))
    return make("clamp", x, low=low, high=high)


@rule("hardtanh")
def _hardtanh(x: Known, *, t_min: float, t_max: float) -> Known:
    return _clip(x, t_min, t_max)


@rule("hardsigmoid")
def _hardsigmoid(x: Known, *, slope: float = 0.2, offset: float = 0.5) -> IrNode:
    return make("hardsigmoid", x, slope=slope, offset=offset)


@rule("hardswish")
def _hardswish(x: Known, *, threshold: float = 6, scale: float = 6, offset: float = 3) -> IrNode:
    need((threshold, scale, offset) == (6, 6, 3), "its constants are unusual")
    return make("hardswish", x, slope=1 / 6, offset=0.5)


@rule("swish")
def _swish(x: Known, *, beta: float = 1) -> IrNode:
    need(beta == 1, "its beta is not 1")
    return make("swish", x)


@rule("mish")
def _mish(x: Known, **attributes: float) -> IrNode:
    need(list(attributes.values()) == [20], "its threshold is not 20")  # PIR calls it `lambda`
    return make("mish", x)


@rule("gelu")
def _gelu(x: Known, *, approximate: bool = False) -> IrNode:
    return make("gelu_tanh" if approximate else "gelu", x)


@rule("leaky_relu")
def _leaky_relu(x: Known, *, negative_slope: float) -> IrNode:
    return make("leaky_relu", x, slope=negative_slope)


@rule("elu")
def _elu(x: Known, *, alpha: float = 1) -> IrNode:
    return make("elu", x, slope=alpha)


@rule("softplus")
def _softplus(x: Known, *, beta: float = 1, threshold: float = 20) -> IrNode:
    return make("softplus", x, slope=beta, threshold=threshold)


@rule("prelu")
def _prelu(x: Known, alpha: Any, *, mode: str, data_format: str = "NCHW") -> IrNode:
    need(mode != "element", "it has a slope for each element")
    return make("prelu", x, by_channel(constant(alpha, "slope"), x.ndim, data_format), ndim=x.ndim)


@rule("elementwise_pow", "pow")
def _power(x: Known, y: Any, *, axis: int = -1) -> Known:
    if isinstance(y, IrNode) or np.size(y) > 1:
        need(axis == -1, "it lines its inputs up at an axis")
        return make("raise", x, y)
    exponent = number(y, "exponent")
    if exponent in (2, 3):
        return functools.reduce(functools.partial(combine, "multiply"), [x] * int(exponent))
    return make("power", x, exponent=exponent)


@rule("scale")
def scale(x: Known, factor: Any, *, bias: float = 0, bias_after_scale: bool = True) -> Known:
    gain = number(factor, "factor")
    if not bias_after_scale:
        return scale(scale(x, 1, bias=bias), gain)
    if dtype_of(x) == "float32":
        return affine(x, gain, bias)
    need(gain.is_integer() and float(bias).is_integer(), "it scales integers by a fraction")
    scaled = x if gain == 1 else combine("multiply", x, np.array(int(gain)))
    return combine("add", scaled, np.array(int(bias))) if bias else scaled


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
    need(is_test, "it was exported in training mode; call eval() before exporting")
    return x if mode == "upscale_in_train" else scale(x, 1 - number(p, "probability"))
