"""Rules for the plain functions that networks use less often than their activations."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from ..._paddle.kernels import ROUNDS_TIES_AWAY
from ..nodes import Known, affine, cast, combine, dtype_of, make
from .logic import compare, where
from .operands import RULES, need, rule

_OF_THE_C_LIBRARY = "sin cos tan asin acos atan sinh cosh asinh acosh atanh log2 log10 log1p expm1"
_ZERO, _INFINITY = np.zeros((), "float32"), np.array(math.inf, "float32")


def _function(name: str, x: Known) -> Known:
    return make("function", x, name=name)


def _rounded(way: str, x: Known, *, decimals: int = 0) -> Known:
    need(decimals == 0, "it keeps some decimals")
    return make("round", x, way=way) if dtype_of(x) == "float32" else x


RULES.update(
    {name: functools.partial(_function, name) for name in _OF_THE_C_LIBRARY.split()},
    floor=functools.partial(_rounded, "down"),
    ceil=functools.partial(_rounded, "up"),
    trunc=functools.partial(_rounded, "inward"),
    round=functools.partial(_rounded, "away" if ROUNDS_TIES_AWAY else "to_even"),
    atan2=lambda y, x: make("atan2", y, x),
    isinf=lambda x: compare("equal", make("abs", x), _INFINITY),
    isfinite=lambda x: compare("less", make("abs", x), _INFINITY),
    softsign=lambda x: combine("divide", x, affine(make("abs", x), shift=1)),
    tanh_shrink=lambda x: combine("subtract", x, make("tanh", x)),
    logsigmoid=lambda x: make("softplus", x, slope=-1, threshold=20),
)


@rule("sign")
def sign(x: Known) -> Known:
    zero = np.zeros((), dtype := dtype_of(x))
    above, below = (cast(compare("less", *pair), dtype) for pair in ((zero, x), (x, zero)))
    return combine("subtract", above, below)


@rule("selu")
def _selu(x: Known, *, scale: float, alpha: float) -> Known:
    return affine(make("elu", x, slope=alpha), scale)


@rule("celu")
def _celu(x: Known, *, alpha: float) -> Known:
    need(alpha > 0, "its alpha is negative")
    return affine(make("elu", affine(x, 1 / alpha), slope=1), alpha)


@rule("softshrink")
def _softshrink(x: Known, *, threshold: float) -> Known:
    return combine("subtract", x, make("clamp", x, low=-threshold, high=threshold))


@rule("hardshrink")
def _hardshrink(x: Known, *, threshold: float) -> Known:
    return where(compare("at_most", make("abs", x), np.array(threshold)), _ZERO, x)


@rule("thresholded_relu")
def _thresholded_relu(x: Known, *, threshold: float, value: Any = 0) -> Known:
    return where(compare("at_most", x, np.array(threshold)), np.array(value, "float32"), x)
