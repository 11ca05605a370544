"""Rules for branches, loops and lists, as ``functional`` states them, for whole models only."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..nodes import (
    IrNode,
    Known,
    RankVaries,
    Size,
    cast,
    combine,
    dtype_of,
    extents,
    reshape,
    several,
    size,
    tensor,
)
from .moves import slice_of
from .operands import axes, need, sizes

Results = Sequence[tuple[str, int]]  # the dtype and rank that the model declares for each


def _has_rank(x: Known, rank: int) -> bool:
    """Paddle confuses a number with a vector of one."""
    return x.ndim == rank or max(x.ndim, rank) <= 1


def _as_declared(values: Sequence[Known], results: Results) -> list[IrNode]:
    nodes = [tensor(x, dtype) for x, (dtype, _) in zip(values, results)]
    need(
        [x.dtype for x in nodes] == [dtype for dtype, _ in results], "a variable changes its dtype"
    )
    return [
        tensor(reshape(x, [1] * rank)) if x.ndim != rank and _has_rank(x, rank) else x
        for x, (_, rank) in zip(nodes, results)
    ]


def _checked(y: IrNode) -> IrNode:
    """It fails at run time unless the tensor has the rank that its readers were lowered for."""
    return y if y.dtype == "list" else tensor(reshape(y, extents(y)))


def _control(op: str, parts: list[list[IrNode]], results: Results, **attributes: int) -> list[Any]:
    """Its inputs are the parts, end to end. _ir/text.py takes them apart again."""
    inputs = [x for part in parts for x in part]
    return several(op, inputs, results, lengths=list(map(len, parts)), **attributes)


def _nodes_among(captured: Sequence[Known]) -> list[IrNode]:
    """They become inputs too, so that they are written outside the blocks."""
    items = (x.flat if isinstance(x, np.ndarray) and x.dtype == object else [x] for x in captured)
    return [x for each in items for x in each if isinstance(x, IrNode)]


def _condition(x: Known) -> list[IrNode]:
    return [tensor(cast(x, "bool"), "bool")]


def _if(
    condition: Known,
    captured: list[Known],
    first: list[Known],
    second: list[Known],
    *,
    results: Results,
) -> list[IrNode]:
    branches = [_as_declared(values, results) for values in (first, second)]
    made = _control("if", [_nodes_among(captured), _condition(condition), *branches], results)
    return [y if a.ndim == b.ndim == y.ndim else _checked(y) for y, a, b in zip(made, *branches)]


def _while(
    condition: Known,
    captured: list[Known],
    firsts: list[Known],
    arguments: list[IrNode],
    next_condition: Known,
    nexts: list[Known],
    *,
    results: Results,
    are_read: list[bool],
) -> list[IrNode]:
    """A variable that the body only writes may start as a stand-in of another rank."""
    starts, ends = (_as_declared(values, results) for values in (firsts, nexts))
    keep_ranks = [a.ndim == b.ndim == rank for a, b, (_, rank) in zip(starts, ends, results)]
    if any(is_read and not keeps for is_read, keeps in zip(are_read, keep_ranks)):
        raise RankVaries("a variable changes its rank from one iteration to the next")
    parts = [_nodes_among(captured), _condition(condition) + starts, arguments]
    made = _control("while", [*parts, _condition(next_condition) + ends], results)
    return [y if keeps else _checked(y) for y, keeps in zip(made, keep_ranks)]


def _empty_list(*_like: Any, **_attributes: Any) -> IrNode:
    return IrNode("list", [], {}, 0, "list")


def _unset(*, rank: int, dtype: str) -> Known:
    return _empty_list() if dtype == "list" else np.zeros([0] * rank, "int8")


def _write(items: IrNode, x: Known, index: Known) -> IrNode:
    need(x.dtype != object, "an array of sizes has no dtype")  # lowering then gives a tensor
    return IrNode("list_write", [items, tensor(x, dtype_of(x)), size(*sizes(index))], {}, 0, "list")


def _read(items: IrNode, index: Known, *, results: Results) -> IrNode:
    return _checked(*several("list_read", [items, size(*sizes(index))], results))


def _length(items: IrNode, *, results: Results) -> Known:
    return np.full([1] * results[0][1], Size.of("list_length", items), object)


def _join(items: IrNode, *, axis: int, use_stack: bool, results: Results) -> IrNode:
    (along,) = axes(axis, results[0][1])
    return _checked(*several("list_join", [items], results[:1], axis=along, stacks=use_stack))


def _slice(x: Known, starts: Any, *more: Any, results: Results, **attributes: Any) -> Any:
    """The legacy IR also indexes a list with it."""
    if isinstance(x, IrNode) and x.dtype == "list":
        need(results[0][0] != "list", "it takes several elements of a list")
        return _read(x, starts, results=results)
    return slice_of(x, starts, *more, **attributes)


RULES: dict[str, Callable[..., Any]] = {
    "if": _if,
    "while": _while,
    "argument": lambda *, rank, dtype: IrNode("argument", [], {}, rank, dtype),
    "unset": _unset,
    "increment": lambda x, *, value: combine("add", x, np.array(value, dtype_of(x))),
    "create_array": _empty_list,
    "array_write": _write,
    "array_read": _read,
    "slice_array_dense": _read,
    "slice": _slice,
    "array_length": _length,
    "array_to_tensor": _join,
}
