"""IR nodes, and the functions that build them.

Given only NumPy arrays, a builder such as ``reshape`` computes its result at once and adds no node.
An array may hold Sizes, so the shape arithmetic of a model needs no tensors when it runs.
"""

from __future__ import annotations

import dataclasses
import enum
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Union

import numpy as np

from .._native.checks import INT32_MAX
from .._paddle import Array

# As custom_ops/network/types.h lists them.
DTYPES = ("float32", "int32", "int64", "bool")


class Unsupported(Exception):
    """The op stays with Paddle, for this reason."""


class RankVaries(Unsupported):
    """The op and all that read its results stay with Paddle: a region needs fixed ranks."""


class Exactness(enum.IntEnum):
    """How a product must be computed, since a later op could magnify its rounding."""

    ANY = 0
    DIRECT = 1  # not by Winograd's method or the FFT
    FLOAT32 = 2  # nor in integers


@dataclasses.dataclass(eq=False)
class IrNode:
    """An op of docs/format.md, and the tensor that it makes. A few ops are never written out.

    "value" refers to a Value of Paddle's graph. "result" picks a further result of an op that has
    several. "detach" is its input, without a gradient. "squeeze" and "unsqueeze" become reshapes.
    "argument" is what a loop carries, as its body sees it.
    """

    op: str
    inputs: list[IrNode]
    attributes: dict[str, Any]
    ndim: int
    dtype: str = "float32"
    payload: Any = None  # a constant's array, or a Value
    name: str = ""  # in the user's model
    shape: tuple[int, ...] | None = None  # as the model declares it, with -1 for what varies
    further_results: tuple[str, ...] = ()  # their dtypes; the node stands for its op's first
    exactness: Exactness = Exactness.ANY


class Size(IrNode):
    """A whole number that is known only at run time. Arrays of them compute as integers do."""

    @staticmethod
    def of(op: str, *inputs: Any, **attributes: int) -> Size:
        operands = [x if isinstance(x, IrNode) else size(x) for x in inputs]
        return Size(op, operands, attributes, 0, "size")

    def at_least(self, other: Any) -> Size:
        return Size.of("size_maximum", self, other)

    def at_most(self, other: Any) -> Size:
        return (self * -1).at_least(other * -1) * -1

    def __add__(self, other: Any) -> Size:
        return self if other == 0 else Size.of("size_add", self, size(other))

    def __mul__(self, other: Any) -> Size:
        return self if other == 1 else Size.of("size_multiply", self, size(other))

    def __floordiv__(self, other: Any) -> Size:
        return Size.of("size_floor_divide", self, size(other))

    def __mod__(self, other: Any) -> Size:
        return self.__sub__(self // other * other)

    def __rmod__(self, other: Any) -> Size:
        return size(other) % self

    def __sub__(self, other: Any) -> Size:
        return self.__add__(other * -1)

    def __rsub__(self, other: Any) -> Size:
        return (self * -1).__add__(other)

    def __rfloordiv__(self, other: Any) -> Size:
        return size(other) // self

    __radd__, __rmul__ = __add__, __mul__


# An operand of a rule: a node, or an array that is known already, of constants or of Sizes.
Known = Union[IrNode, Array]


def size(number: Any) -> Size:
    if isinstance(number, Size):
        return number
    if number != int(number):
        raise Unsupported("a size is not a whole number")
    if abs(int(number)) > INT32_MAX:
        raise Unsupported("a size is too large")
    return Size.of("number", value=int(number))


def depends_on_data(*numbers: Any) -> bool:
    """Whether one follows from a tensor's numbers, and not just from shapes."""
    own = in_order(
        (n for n in numbers if isinstance(n, Size)),
        lambda node: [x for x in node.inputs if isinstance(x, Size)],
    )
    return any(node.op in ("read_size", "list_length") for node in own)


def bound(index: Any) -> Size:
    """A slice's begin or end. Paddle writes "to the end" as a huge number, which is clipped."""
    return size(index if isinstance(index, IrNode) else max(min(index, INT32_MAX), -INT32_MAX))


def dtype_of(*operands: Known) -> str:
    """The first tensor's, or else the first array's, with any float taken for float32."""
    if tensors := [x for x in operands if isinstance(x, IrNode)]:
        return tensors[0].dtype
    dtype = str(operands[0].dtype)
    return "int64" if dtype == "object" else "float32" if dtype.startswith("float") else dtype


def tensor(x: Known, dtype: str = "float32") -> IrNode:
    """Makes a node of an array, in the given dtype. A node is returned as it is."""
    if isinstance(x, IrNode):
        return x
    if x.dtype == object and not are_known(*x.flat):
        parts = [reshape(IrNode("from_size", [size(n)], {}, 0, dtype), [1]) for n in x.flat]
        return tensor(reshape(concat(parts, 0), x.shape))
    with np.errstate(over="ignore"):
        return IrNode("constant", [], {}, x.ndim, dtype, x.astype(dtype, copy=False), shape=x.shape)


# These take tensors of any one type. All others take float32, or are made by `typed`.
_MOVES = frozenset(
    """reshape squeeze unsqueeze drop_ones transpose slice read_slice write_slice expand concat
    cumsum""".split()  # noqa: SIM905
)


def make(op: str, *inputs: Known, ndim: int | None = None, **attributes: Any) -> IrNode:
    """A new node. Its rank is the largest of its inputs', unless ``ndim`` gives it."""
    given = [x for x in inputs if not isinstance(x, Size)]
    dtype = dtype_of(*given) if op in _MOVES else "float32"
    nodes = [tensor(x, dtype) for x in inputs]
    if other := next((x.dtype for x in nodes if x.dtype not in (dtype, "size")), None):
        raise Unsupported(f"it has no kernel here for {other}")
    return typed(op, dtype, *nodes, ndim=ndim, **attributes)


def typed(
    op: str, dtype: str, *inputs: IrNode, ndim: int | None = None, **attributes: Any
) -> IrNode:
    rank = max(x.ndim for x in inputs) if ndim is None else ndim
    return IrNode(op, list(inputs), attributes, rank, dtype)


def several(
    op: str, inputs: Sequence[IrNode], results: Sequence[tuple[str, int]], **attributes: Any
) -> list[IrNode]:
    """A node for each result of one op, given their dtypes and ranks."""
    (dtype, ndim), *rest = results
    first = IrNode(op, list(inputs), attributes, ndim, dtype)
    first.further_results = tuple(dtype for dtype, _ in rest)
    return [
        first,
        *(IrNode("result", [first], {"index": i}, n, kind) for i, (kind, n) in enumerate(rest, 1)),
    ]


def alike(*operands: Known) -> list[IrNode]:
    nodes = [tensor(x, dtype_of(*operands)) for x in operands]
    if len({x.dtype for x in nodes}) > 1:
        raise Unsupported("its inputs differ in dtype")
    return nodes


def cast(x: Known, dtype: str) -> Known:
    if isinstance(x, IrNode):
        return x if x.dtype == dtype else typed("cast", dtype, x)
    return x  # lowering gives each array the dtype of its op's output


def affine(x: Known, scale: float = 1, shift: float = 0) -> IrNode:
    with np.errstate(over="ignore"):
        return make("affine", x, scale=float(np.float32(scale)), shift=float(np.float32(shift)))


def extents(x: Known) -> list[Any]:
    if isinstance(x, IrNode):
        return [Size.of("extent", x, axis=axis) for axis in range(x.ndim)]
    return list(x.shape)


def are_known(*operands: Any) -> bool:
    return not any(isinstance(x, IrNode) for x in operands)


_OF_SIZES: dict[str, Callable[[Array, Array], Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "floor_divide": operator.floordiv,
    "remainder": operator.mod,
}
_INTEGERS_ONLY = ("floor_divide", "and", "or", "xor")


def combine(op: str, a: Known, b: Known) -> Known:
    if op in _OF_SIZES and all(isinstance(x, np.ndarray) and x.dtype.kind in "iO" for x in (a, b)):
        try:
            with np.errstate(divide="raise", over="ignore"):
                return np.asarray(_OF_SIZES[op](np.asarray(a), np.asarray(b)))
        except ArithmeticError:
            raise Unsupported("it divides by zero") from None
    if are_known(a, b) and object in (a.dtype, b.dtype):
        raise Unsupported("it computes with a size")
    is_float = dtype_of(a, b) == "float32"
    if op in (_INTEGERS_ONLY if is_float else ("divide",)):
        raise Unsupported(f"it has no kernel here for {dtype_of(a, b)}")
    if is_float:
        return make(op, a, b)
    return typed("integer", dtype_of(a, b), *alike(a, b), operator=op)


def reshape(x: Known, sizes: Sequence[Any]) -> Known:
    if isinstance(x, np.ndarray) and are_known(*sizes):
        return x.reshape([int(n) for n in sizes])
    y = make("reshape", x, *map(size, sizes), ndim=len(sizes))
    y.shape = tuple(-1 if isinstance(n, Size) or n < 1 else int(n) for n in sizes)
    return y


def expand(x: Known, sizes: Sequence[Any]) -> Known:
    """x broadcast with a shape."""
    if isinstance(x, np.ndarray) and are_known(*sizes):
        return np.broadcast_to(x, np.broadcast_shapes(x.shape, tuple(sizes)))
    return make("expand", x, *map(size, sizes), ndim=max(len(sizes), x.ndim))


def squeeze(x: Known, axis: int) -> Known:
    if isinstance(x, IrNode):
        return make("squeeze", x, axis=axis, ndim=x.ndim - 1)
    return x.squeeze(axis)


def unsqueeze(x: Known, axis: int) -> Known:
    if isinstance(x, IrNode):
        return make("unsqueeze", x, axis=axis, ndim=x.ndim + 1)
    return np.expand_dims(x, axis)


def transpose(x: Any, order: Sequence[int]) -> Any:
    if list(order) == sorted(order):
        return x
    return make("transpose", x, order=list(order)) if isinstance(x, IrNode) else x.transpose(order)


def along_last_axis(x: Known, axis: int, op: str, *more: Known, **attributes: Any) -> Any:
    """Applies an op that knows only the last axis to another."""
    return move_axis(make(op, move_axis(x, axis, -1), *more, ndim=x.ndim, **attributes), -1, axis)


def move_axis(x: Known, source: int, target: int) -> Any:
    order = list(range(x.ndim))
    order.insert(target % x.ndim, order.pop(source))
    return transpose(x, order)


def take(x: Known, axis: int, begin: Any, end: Any, step: int = 1) -> Known:
    if isinstance(x, np.ndarray) and are_known(begin, end):
        return x[(*[slice(None)] * axis, slice(int(begin), int(end), step))]
    return make("slice", x, bound(begin), bound(end), axis=axis, step=step)


def concat(parts: Sequence[Any], axis: int) -> Known:
    return np.concatenate(parts, axis) if are_known(*parts) else make("concat", *parts, axis=axis)


def in_order(
    outputs: Iterable[IrNode],
    inputs_of: Callable[[IrNode], list[IrNode]] = lambda node: node.inputs,
) -> list[IrNode]:
    """Every node that the outputs need, each after its inputs."""
    done: dict[IrNode, None] = {}
    pending = list(outputs)[::-1]
    while pending:
        if waiting := [x for x in inputs_of(pending[-1]) if x not in done]:
            pending += waiting[::-1]
        else:
            done[pending.pop()] = None
    return list(done)
