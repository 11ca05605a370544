"""Rules for casts, comparisons, booleans and choices."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from ..._paddle.kernels import EQUALITY_TOLERANCE
from ..nodes import (
    Known,
    alike,
    along_last_axis,
    cast,
    combine,
    dtype_of,
    extents,
    make,
    reshape,
    tensor,
    typed,
    unsqueeze,
)
from .fills import counting
from .operands import RULES, axes, need, rule
from .reductions import reduce


@rule("cast")
def _cast(x: Known, *, dtype: str) -> Known:
    return cast(x, dtype)


def compare(relation: str, x: Known, y: Known, *, axis: int = -1) -> Known:
    need(axis == -1, "it lines its inputs up at an axis")
    return typed("compare", "bool", *alike(x, y), relation=relation)


def _equal(x: Known, y: Known, *, axis: int = -1) -> Known:
    is_same = compare("equal", x, y, axis=axis)
    if not EQUALITY_TOLERANCE or dtype_of(x, y) != "float32":
        return is_same
    distance = make("abs", combine("subtract", x, y))
    return combine("or", is_same, compare("at_most", distance, np.array(EQUALITY_TOLERANCE)))


def _unequal(x: Known, y: Known, *, axis: int = -1) -> Known:
    if not EQUALITY_TOLERANCE or dtype_of(x, y) != "float32":
        return compare("unequal", x, y, axis=axis)
    return _not(_equal(x, y, axis=axis))


def _not(x: Known) -> Known:
    return _logical("xor", x, np.array(True))


def _truth(x: Known) -> Known:
    return x if dtype_of(x) == "bool" else compare("unequal", x, np.zeros((), dtype_of(x)))


def _logical(op: str, x: Known, y: Known) -> Known:
    return combine(op, _truth(x), _truth(y))


RULES.update(
    {f"bitwise_{op}": functools.partial(combine, op) for op in ("and", "or", "xor")},
    **{f"logical_{op}": functools.partial(_logical, op) for op in ("and", "or", "xor")},
    equal=_equal,
    not_equal=_unequal,
    less_than=functools.partial(compare, "less"),
    less_equal=functools.partial(compare, "at_most"),
    greater_than=lambda x, y, axis=-1: compare("less", y, x, axis=axis),
    greater_equal=lambda x, y, axis=-1: compare("at_most", y, x, axis=axis),
    isnan=lambda x: compare("unequal", x, x),
    logical_not=_not,
    bitwise_not=lambda x: combine("xor", x, np.array(-1, dtype_of(x))),
)


@rule("any")
def _any(
    x: Known, dim: Any = (), *, axis: Any = None, keepdim: bool, reduce_all: bool = False
) -> Known:
    ones = cast(_truth(x), "float32")
    count = reduce(
        "sum", ones, list(dim if axis is None else axis), keepdim=keepdim, reduce_all=reduce_all
    )
    return compare("less", np.zeros((), "float32"), count)


@rule("all")
def _all(
    x: Known, dim: Any = (), *, axis: Any = None, keepdim: bool, reduce_all: bool = False
) -> Known:
    return _not(_any(_not(x), dim, axis=axis, keepdim=keepdim, reduce_all=reduce_all))


@rule("where")
def where(condition: Known, x: Known, y: Known) -> Known:
    return typed("where", dtype_of(x, y), tensor(condition, "bool"), *alike(x, y))


@rule("masked_fill")
def _masked_fill(x: Known, mask: Known, value: Known) -> Known:
    return where(mask, reshape(value, []), x)


@rule("tril")
def _triangle(x: Known, *, diagonal: int, lower: bool = True) -> Known:
    rows, columns = map(counting, extents(x)[-2:])
    edge = unsqueeze(combine("add", rows, np.array(diagonal)), 1)
    is_kept = compare("at_most", *((columns, edge) if lower else (edge, columns)))
    return where(is_kept, x, np.zeros((), dtype_of(x)))


RULES["triu"] = functools.partial(_triangle, lower=False)


@rule("cumsum")
def _cumsum(
    x: Known, axis: Any, *, flatten: bool, exclusive: bool, reverse: bool, dtype: str
) -> Any:
    need(not exclusive and not reverse, "it is exclusive or reversed")
    x, (along,) = (reshape(x, [-1]), [0]) if flatten else (x, axes(axis, x.ndim))
    return along_last_axis(cast(x, dtype), along, "cumsum")
