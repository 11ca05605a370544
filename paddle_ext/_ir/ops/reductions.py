"""Rules for sums, means, extremes and variances along some axes."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from ..nodes import (
    Known,
    affine,
    along_last_axis,
    cast,
    combine,
    dtype_of,
    extents,
    make,
    reshape,
    squeeze,
    tensor,
)
from .operands import RULES, axes, need, rule, static_shape

_ACCUMULATIONS: dict[str, dict[str, str]] = {
    "sum": {},
    "prod": {"operator": "multiply"},
    "max": {"operator": "maximum"},
    "min": {"operator": "minimum"},
}


def reduce(
    op: str, x: Known, axis: Any, *, keepdim: bool, reduce_all: bool = False, dtype: Any = None
) -> Known:
    chosen = sorted(set([] if reduce_all else axes(axis, x.ndim)) or range(x.ndim))
    result: Known = tensor(x, dtype_of(x))
    if op == "prod" or (op in _ACCUMULATIONS and dtype_of(x) != "float32"):
        result = cast(result, dtype)
        for each in chosen:
            result = along_last_axis(result, each, "cumsum", total=True, **_ACCUMULATIONS[op])
    else:
        result = make(op, x, axes=chosen)
    for each in [] if keepdim else chosen[::-1]:
        result = squeeze(result, each)
    return result


RULES.update({name: functools.partial(reduce, name) for name in ("mean", *_ACCUMULATIONS)})


def _with_fixed_axes(
    op: str,
    x: Known,
    dim: Any = (),
    *,
    axis: Any = None,
    keepdim: bool,
    dtype: str,
    reduce_all: bool = False,
) -> Known:
    """PIR has these ops' axes as an attribute."""
    along = list(dim if axis is None else axis)
    return reduce(op, x, along, keepdim=keepdim, reduce_all=reduce_all, dtype=dtype)


RULES.update({f"a{name}": functools.partial(_with_fixed_axes, name) for name in ("max", "min")})


@rule("logsumexp")
def _logsumexp(x: Known, *, axis: list[int], keepdim: bool, reduce_all: bool = False) -> Known:
    along = functools.partial(reduce, axis=axis, reduce_all=reduce_all)
    largest = float(np.finfo("float32").max)  # an infinite peak would make NaN of itself
    peak = make("clamp", along("max", x, keepdim=True), low=-largest, high=largest)
    total = along("sum", make("exp", combine("subtract", x, peak)), keepdim=keepdim)
    return combine("add", make("log", total), reshape(peak, extents(total)))


@rule("p_norm")
def _p_norm(
    x: Known, *, porder: float, axis: int, keepdim: bool, asvector: bool = False, epsilon: float = 0
) -> Known:
    need(porder != 0, "it counts the elements that are not 0")
    along = functools.partial(reduce, axis=axis, keepdim=keepdim, reduce_all=asvector)
    if math.isinf(porder):
        return along("max" if porder > 0 else "min", make("abs", x))
    if porder == 1:
        return along("sum", make("abs", x))
    powers = (
        combine("multiply", x, x) if porder == 2 else make("power", make("abs", x), exponent=porder)
    )
    return make("power", along("sum", powers), exponent=1 / porder)


# Only a CUDA build of Paddle writes these two; others spell them out.
@rule("var")
def _variance(
    x: Known, *, axis: list[int], keepdim: bool, correction: float, unbiased: Any = None
) -> Known:
    counts = [static_shape(x)[each] for each in set(axes(axis, x.ndim)) or range(x.ndim)]
    count = math.prod(counts)
    need(not correction or (-1 not in counts and count > correction), "the size of its axes varies")
    deviation = combine("subtract", x, reduce("mean", x, axis, keepdim=True))
    biased = reduce("mean", combine("multiply", deviation, deviation), axis, keepdim=keepdim)
    return affine(biased, count / (count - correction)) if correction else biased


@rule("std")
def _deviation(
    x: Known, *, axis: list[int], keepdim: bool, correction: float, unbiased: Any = None
) -> Known:
    variance = _variance(x, axis=axis, keepdim=keepdim, correction=correction)
    return make("power", variance, exponent=0.5)
