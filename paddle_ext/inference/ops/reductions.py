"""Rules for sums, means, extremes and variances along some axes."""

from __future__ import annotations

import functools
import math
from typing import Any

from ..terms import Known, affine, combine, make, squeeze
from .operands import RULES, axes, need, rule, static_shape


def reduce(
    op: str, x: Known, axis: Any, *, keepdim: bool, reduce_all: bool = False, dtype: Any = None
) -> Known:
    chosen = sorted(set([] if reduce_all else axes(axis, x.ndim)) or range(x.ndim))
    result: Known = make(op, x, axes=chosen)
    for each in [] if keepdim else chosen[::-1]:
        result = squeeze(result, each)
    return result


RULES.update({name: functools.partial(reduce, name) for name in ("mean", "sum", "max", "min")})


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
