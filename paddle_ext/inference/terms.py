"""The logical graph of a region, and the builders that fold constants as they make it."""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Union

import numpy as np

from .._native.checks import INT32_MAX

Array = np.ndarray[Any, Any]


class Unsupported(Exception):
    """The op stays with Paddle, for this reason."""


class RankVaries(Unsupported):
    """So do the ops that read its results, since a region is planned for the declared ranks."""


@dataclasses.dataclass(eq=False)
class Term:
    """A float32 tensor. Its ops and their numbers are those of docs/format.md, and three more:
    "value" stands for a Value of Paddle's graph, and "squeeze" and "unsqueeze" become reshapes.
    """

    op: str
    inputs: list[Term]
    numbers: Sequence[float]
    ndim: int
    payload: Any = None  # a constant's array, or a Value


class Size(Term):
    """A whole number that depends on the inputs' shapes. Arrays of them compute as integers do."""

    def __add__(self, other: Any) -> Size:
        return self if other == 0 else Size("size_add", [self, size(other)], (), 0)

    def __mul__(self, other: Any) -> Size:
        return self if other == 1 else Size("size_multiply", [self, size(other)], (), 0)

    def __floordiv__(self, other: Any) -> Size:
        return Size("size_floor_divide", [self, size(other)], (), 0)

    def __sub__(self, other: Any) -> Size:
        return self.__add__(other * -1)

    def __rsub__(self, other: Any) -> Size:
        return (self * -1).__add__(other)

    def __rfloordiv__(self, other: Any) -> Size:
        return size(other) // self

    __radd__, __rmul__ = __add__, __mul__


# What is known of a Value. An array holds constants, or Sizes.
Known = Union[Term, Array]


def size(number: Any) -> Size:
    if isinstance(number, Size):
        return number
    if isinstance(number, Term) or number != int(number):
        raise Unsupported("a size is computed by Paddle")
    return Size("number", [], [max(min(int(number), INT32_MAX), -INT32_MAX)], 0)


def tensor(x: Known) -> Term:
    if isinstance(x, Term):
        return x
    if x.dtype == object:
        raise Unsupported("it computes with a size")
    return Term("constant", [], (), x.ndim, x.astype("float32", copy=False))


def make(op: str, *inputs: Known, numbers: Iterable[float] = (), ndim: int | None = None) -> Term:
    """The rank is the inputs' largest, unless it is given."""
    terms = [tensor(x) for x in inputs]
    return Term(op, terms, list(numbers), max(x.ndim for x in terms) if ndim is None else ndim)


def extents(x: Known) -> list[Any]:
    if isinstance(x, Term):
        return [Size("extent", [x], [axis], 0) for axis in range(x.ndim)]
    return list(x.shape)


def _are_known(*operands: Any) -> bool:
    return not any(isinstance(x, Term) for x in operands)


_FOLDS: dict[str, Callable[[Array, Array], Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "floor_divide": operator.floordiv,
    "maximum": np.maximum,
    "minimum": np.minimum,
}


def combine(op: str, a: Known, b: Known) -> Known:
    if isinstance(a, Term) or isinstance(b, Term):
        if op == "floor_divide":
            raise Unsupported("it has no kernel")
        return make(op, a, b)
    if op in ("divide", "maximum", "minimum") and not a.dtype.kind == b.dtype.kind == "f":
        raise Unsupported("it is not float32")
    with np.errstate(all="ignore"):
        return np.asarray(_FOLDS[op](a, b))


def reshape(x: Known, sizes: Sequence[Any]) -> Known:
    if isinstance(x, np.ndarray) and _are_known(*sizes):
        return x.reshape([int(n) for n in sizes])
    return make("reshape", x, *map(size, sizes), ndim=len(sizes))


def squeeze(x: Known, axis: int) -> Known:
    return (
        make("squeeze", x, numbers=[axis], ndim=x.ndim - 1)
        if isinstance(x, Term)
        else x.squeeze(axis)
    )


def unsqueeze(x: Known, axis: int) -> Known:
    if isinstance(x, Term):
        return make("unsqueeze", x, numbers=[axis], ndim=x.ndim + 1)
    return np.expand_dims(x, axis)


def transpose(x: Any, order: Sequence[int]) -> Any:
    if list(order) == sorted(order):
        return x
    return make("transpose", x, numbers=order) if isinstance(x, Term) else x.transpose(order)


def along_last_axis(
    x: Known, axis: int, op: str, *more: Known, numbers: Iterable[float] = ()
) -> Any:
    """Applies an op that knows only the last axis to another."""
    order = [*(i for i in range(x.ndim) if i != axis), axis]
    result = make(op, transpose(x, order), *more, numbers=numbers, ndim=x.ndim)
    return transpose(result, np.argsort(order).tolist())


def take(x: Known, axis: int, begin: Any, end: Any, step: int = 1) -> Known:
    if isinstance(x, np.ndarray) and _are_known(begin, end):
        return x[(*[slice(None)] * axis, slice(int(begin), int(end), step))]
    return make("slice", x, size(begin), size(end), numbers=[axis, step])


def concat(parts: Sequence[Any], axis: int) -> Known:
    return (
        np.concatenate(parts, axis)
        if _are_known(*parts)
        else make("concat", *parts, numbers=[axis])
    )


def in_order(
    outputs: Iterable[Term], inputs_of: Callable[[Term], list[Term]] = lambda term: term.inputs
) -> list[Term]:
    """Every term that the outputs need, each after its inputs."""
    done: dict[Term, None] = {}
    pending = list(outputs)[::-1]
    while pending:
        if waiting := [x for x in inputs_of(pending[-1]) if x not in done]:
            pending += waiting[::-1]
        else:
            done[pending.pop()] = None
    return list(done)
