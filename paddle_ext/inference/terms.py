"""The logical graph of a region, and the builders that fold constants as they make it."""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Union

import numpy as np

from .._native.checks import INT32_MAX

Array = np.ndarray[Any, Any]

# As custom_ops/network/types.h lists them.
DTYPES = ("float32", "int32", "int64", "bool")


class Unsupported(Exception):
    """The op stays with Paddle, for this reason."""


class RankVaries(Unsupported):
    """So do the ops that read its results, since a region is planned for the declared ranks."""


@dataclasses.dataclass(eq=False)
class Term:
    """A tensor. Its ops and their attributes are those of docs/format.md, and three more:
    "value" stands for a Value of Paddle's graph, and "squeeze" and "unsqueeze" become reshapes.
    """

    op: str
    inputs: list[Term]
    attributes: dict[str, Any]
    ndim: int
    dtype: str = "float32"
    payload: Any = None  # a constant's array, or a Value
    name: str = ""  # in the user's model
    shape: tuple[int, ...] | None = None  # as the model declares it, with -1 for what varies


class Size(Term):
    """A whole number that depends on the inputs' shapes. Arrays of them compute as integers do."""

    @staticmethod
    def of(op: str, *inputs: Any, **attributes: int) -> Size:
        operands = [x if isinstance(x, Term) else size(x) for x in inputs]
        return Size(op, operands, attributes, 0, "size")

    def __add__(self, other: Any) -> Size:
        return self if other == 0 else Size.of("size_add", self, size(other))

    def __mul__(self, other: Any) -> Size:
        return self if other == 1 else Size.of("size_multiply", self, size(other))

    def __floordiv__(self, other: Any) -> Size:
        return Size.of("size_floor_divide", self, size(other))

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
        raise Unsupported("a size is computed from a tensor's numbers")
    return Size.of("number", value=max(min(int(number), INT32_MAX), -INT32_MAX))


def tensor(x: Known, dtype: str = "float32") -> Term:
    """A constant gets the given dtype."""
    if isinstance(x, Term):
        return x
    if x.dtype == object:
        raise Unsupported("it computes with a size")
    with np.errstate(over="ignore"):
        return Term("constant", [], {}, x.ndim, dtype, x.astype(dtype, copy=False), shape=x.shape)


def make(op: str, *inputs: Known, ndim: int | None = None, **attributes: Any) -> Term:
    """A float32 op. The rank is the inputs' largest, unless it is given."""
    terms = [tensor(x) for x in inputs]
    return Term(op, terms, attributes, max(x.ndim for x in terms) if ndim is None else ndim)


def affine(x: Known, scale: float = 1, shift: float = 0) -> Term:
    with np.errstate(over="ignore"):
        return make("affine", x, scale=float(np.float32(scale)), shift=float(np.float32(shift)))


def extents(x: Known) -> list[Any]:
    if isinstance(x, Term):
        return [Size.of("extent", x, axis=axis) for axis in range(x.ndim)]
    return list(x.shape)


def are_known(*operands: Any) -> bool:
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
            raise Unsupported("it has no kernel here")
        return make(op, a, b)
    if op in ("divide", "maximum", "minimum") and not a.dtype.kind == b.dtype.kind == "f":
        raise Unsupported("it is not float32")
    with np.errstate(all="ignore"):
        return np.asarray(_FOLDS[op](a, b))


def reshape(x: Known, sizes: Sequence[Any]) -> Known:
    if isinstance(x, np.ndarray) and are_known(*sizes):
        return x.reshape([int(n) for n in sizes])
    return make("reshape", x, *map(size, sizes), ndim=len(sizes))


def squeeze(x: Known, axis: int) -> Known:
    if isinstance(x, Term):
        return make("squeeze", x, axis=axis, ndim=x.ndim - 1)
    return x.squeeze(axis)


def unsqueeze(x: Known, axis: int) -> Known:
    if isinstance(x, Term):
        return make("unsqueeze", x, axis=axis, ndim=x.ndim + 1)
    return np.expand_dims(x, axis)


def transpose(x: Any, order: Sequence[int]) -> Any:
    if list(order) == sorted(order):
        return x
    return make("transpose", x, order=list(order)) if isinstance(x, Term) else x.transpose(order)


def along_last_axis(x: Known, axis: int, op: str, *more: Known, **attributes: Any) -> Any:
    """Applies an op that knows only the last axis to another."""
    order = [*(i for i in range(x.ndim) if i != axis), axis]
    result = make(op, transpose(x, order), *more, ndim=x.ndim, **attributes)
    return transpose(result, np.argsort(order).tolist())


def take(x: Known, axis: int, begin: Any, end: Any, step: int = 1) -> Known:
    if isinstance(x, np.ndarray) and are_known(begin, end):
        return x[(*[slice(None)] * axis, slice(int(begin), int(end), step))]
    return make("slice", x, size(begin), size(end), axis=axis, step=step)


def concat(parts: Sequence[Any], axis: int) -> Known:
    return np.concatenate(parts, axis) if are_known(*parts) else make("concat", *parts, axis=axis)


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
