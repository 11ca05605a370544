"""Partial gradients: each reader of a node gives it one, and their sum is its gradient."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Union

from ..._ir.nodes import IrNode, concat, extents, in_order, make, take, tensor
from .builders import is_absent, zeros


class ThroughNorm(NamedTuple):
    """The gradient of z through ``u = norm(z)``, in parts, which z's layer can join as it reads."""

    du: IrNode
    z: IrNode
    coefficients: IrNode  # of the norm
    dnorm: IrNode  # the gradients of its bias and scale, as two rows

    @property
    def uses_batch(self) -> bool:
        return not is_absent(self.coefficients.inputs[0])


class OfSlice(NamedTuple):
    """The gradient of a slice. Those of a split are joined, and never padded and added."""

    part: IrNode
    gradient: IrNode


Partial = Union[IrNode, ThroughNorm, OfSlice]


def total(x: IrNode, partials: Sequence[Partial]) -> IrNode:
    nodes = [partial for partial in partials if isinstance(partial, IrNode)]
    nodes += [
        make("norm_grad", *partial, uses_batch=partial.uses_batch)
        for partial in partials
        if isinstance(partial, ThroughNorm)
    ]
    if slices := [partial for partial in partials if isinstance(partial, OfSlice)]:
        side_by_side = _side_by_side(x, slices)
        nodes += [
            _among_zeros(x, row)
            for row in ([side_by_side] if side_by_side else [[s] for s in slices])
        ]
    return functools.reduce(functools.partial(make, "add"), nodes)


def _among_zeros(x: IrNode, slices: Sequence[OfSlice]) -> IrNode:
    axis, shape = slices[0].part.attributes["axis"], extents(x)

    def gap(length: Any) -> IrNode:
        return zeros([*shape[:axis], length, *shape[axis + 1 :]])

    pieces, filled = list[IrNode](), 0
    for part, gradient in slices:
        start = extents(take(x, axis, 0, part.inputs[1]))[axis]
        pieces += [gap(start - filled), gradient]
        filled = start + extents(gradient)[axis]
    return tensor(concat([*pieces, gap(shape[axis] - filled)], axis))


def _side_by_side(x: IrNode, slices: Sequence[OfSlice]) -> list[OfSlice] | None:
    """In their order along one axis, if the declared shapes show that no two overlap."""
    axis, *others = {partial.part.attributes["axis"] for partial in slices}
    if others or not x.shape or x.shape[axis] < 0:
        return None
    spans = []
    for part, _ in slices:
        begin, end = map(_declared, part.inputs[1:])
        if begin is None or end is None:
            return None
        picks = part.attributes.get("picks")
        spans.append(range(x.shape[axis])[begin : (begin + 1 or None) if picks else end])
    order = sorted(range(len(spans)), key=lambda i: spans[i].start)
    pairs = zip(order, order[1:])
    return (
        [slices[i] for i in order]
        if all(spans[a].stop <= spans[b].start for a, b in pairs)
        else None
    )


_ARITHMETIC: dict[str, Callable[[Any, Any], int]] = {
    "size_add": int.__add__,
    "size_multiply": int.__mul__,
    "size_maximum": max,
    "size_divide": int.__floordiv__,
    "size_floor_divide": int.__floordiv__,
}


def _declared(size: IrNode) -> int | None:
    """What the model's declared shapes make of a size."""
    found: dict[IrNode, int | None] = {}
    for node in in_order([size], lambda each: [] if each.op == "extent" else each.inputs):
        found[node] = _declared_given(node, found)
    return found[size]


def _declared_given(size: IrNode, found: Mapping[IrNode, int | None]) -> int | None:
    if size.op == "number":
        return int(size.attributes["value"])
    if size.op == "extent":
        shape = size.inputs[0].shape
        return (
            shape[size.attributes["axis"]] if shape and shape[size.attributes["axis"]] > 0 else None
        )
    a, b = (found[x] for x in size.inputs)
    is_undefined = a is None or b is None or ("divide" in size.op and b == 0)
    return None if is_undefined else _ARITHMETIC[size.op](a, b)
