"""Recognises attention: a product, its scales and masks, a softmax, and a second product."""

from __future__ import annotations

from collections.abc import Container
from typing import Any, NamedTuple

import numpy as np

from ..nodes import IrNode, affine, extents, make, tensor, typed
from .facts import Facts

_MOST_MASKS = 8


class Scores(NamedTuple):
    """``product * scale``, and then each mask in turn."""

    product: IrNode
    scale: float = 1
    causal: float = 0
    masks: tuple[IrNode, ...] = ()
    replacing: int = 0  # a bit for each mask that replaces scores, and is not added to them

    def attention(self, op: str, values: IrNode, *more: IrNode, **attributes: Any) -> IrNode:
        settings: dict[str, Any] = {
            "scale": self.scale,
            "causal": self.causal,
            "replacing": self.replacing,
        }
        node = make(op, *self.product.inputs, values, *more, *self.masks, **settings, **attributes)
        node.exactness = self.product.exactness
        return node

    def with_mask(self, mask: IrNode, replaces: bool = False) -> Scores:
        if not (self.causal or self.replacing or replaces) and (
            amount := _causal_amount(mask, self)
        ):
            return self._replace(causal=amount)
        replacing = self.replacing | replaces << len(self.masks)
        return self._replace(masks=(*self.masks, mask), replacing=replacing)


def attention(node: IrNode, facts: Facts) -> IrNode | None:
    if node.op != "matmul":
        return None
    weights, values = node.inputs
    gain = 1
    if weights.op == "affine" and weights.attributes["shift"] == 0 and facts.is_read_once(weights):
        weights, gain = weights.inputs[0], weights.attributes["scale"]  # dropout's, when serving
    if not (scores := scores_under(weights, facts)):
        return None
    fused = scores.attention("attention", values)
    fused.exactness = max(fused.exactness, node.exactness)
    return fused if gain == 1 else affine(fused, gain)


def scores_under(weights: IrNode, facts: Facts) -> Scores | None:
    """None if anything else reads the weights or the scores, which must then exist."""
    if _is_einsums_broadcast(weights) and facts.is_read_once(weights):
        weights = weights.inputs[0]
    if weights.op != "softmax" or not facts.is_read_once(weights):
        return None
    return _scores(weights.inputs[0], facts, _MOST_MASKS)


def _is_einsums_broadcast(node: IrNode) -> bool:
    """It stretches only the summed axis, which a softmax's weights already fill."""
    if node.op != "expand" or node.ndim != node.inputs[0].ndim or node.inputs[-1].op != "extent":
        return False
    return all(n.attributes == {"value": 1} for n in node.inputs[1:-1])


def _scores(node: IrNode, facts: Facts, depth: int) -> Scores | None:
    if not facts.is_read_once(node) or depth < 0:
        return None
    if node.op == "matmul":
        return Scores(node)
    node = _without_zeros(node)
    for place, operand in enumerate(node.inputs if node.op in _STEPS else ()):
        inner = operand.dtype == "float32" and _scores(operand, facts, depth - 1)
        if inner and (found := _STEPS[node.op](node, place, inner)):
            return found
    return None


def _without_zeros(node: IrNode) -> IrNode:
    """Where sizes vary, Paddle's ``where`` adds zeros to its operands, to broadcast them."""
    if node.op != "where" or node.inputs[0].op != "cast":
        return node
    if (total := node.inputs[0].inputs[0]).op != "add" or not _is_zeros(zeros := total.inputs[1]):
        return node
    condition, (x, y) = total.inputs[0], (_added_to(zeros, each) for each in node.inputs[1:])
    if not (x and y) or condition.op != "cast" or condition.inputs[0].dtype != "bool":
        return node
    return typed("where", "float32", condition.inputs[0], x, y)


def _added_to(zeros: IrNode, total: IrNode) -> IrNode | None:
    if total.op == "affine" and total.inputs[0] is zeros:
        return tensor(np.array(total.attributes["shift"]))
    return total.inputs[0] if total.op == "add" and total.inputs[1] is zeros else None


def _is_zeros(node: IrNode) -> bool:
    if node.op == "constant":
        return not node.payload.any()
    operands = node.inputs[: 2 if node.op == "add" else 1]
    return node.op in ("add", "cast", "expand", "reshape") and all(map(_is_zeros, operands))


def _scaled(node: IrNode, _place: int, inner: Scores) -> Scores | None:
    scale, shift = node.attributes["scale"], node.attributes["shift"]
    if shift or not 1e-6 < abs(scale) < 1e6:
        return None
    masks = tuple(affine(mask, scale) for mask in inner.masks)
    return inner._replace(scale=inner.scale * scale, causal=inner.causal * scale, masks=masks)


def _added(node: IrNode, place: int, inner: Scores) -> Scores | None:
    return inner.with_mask(node.inputs[1 - place])


def _subtracted(node: IrNode, place: int, inner: Scores) -> Scores | None:
    return None if place else inner.with_mask(affine(node.inputs[1], -1))


def _filled(node: IrNode, place: int, inner: Scores) -> Scores | None:
    condition, filler = node.inputs[0], node.inputs[3 - place]
    if not (number := _number_in(filler, inner)):
        return None
    choices = [tensor(np.array(n)) for n in ((0, number) if place == 1 else (number, 0))]
    return inner.with_mask(typed("where", "float32", condition, *choices), replaces=True)


_STEPS = {"affine": _scaled, "add": _added, "subtract": _subtracted, "where": _filled}


def _number_in(
    node: IrNode, scores: Scores, steps: Container[str] = ("affine", "add")
) -> float | None:
    """The one number that it holds, if it is no larger than the scores after such steps."""
    sizes = zip(node.inputs[1:], extents(scores.product))
    if node.op == "expand" and all(_is_extent(*pair, steps) for pair in sizes):
        node = node.inputs[0]
    if node.op == "reshape" and node.ndim == 0:
        node = node.inputs[0]
    if node.op != "constant" or node.ndim > scores.product.ndim:
        return None
    fits = node.payload.size == 1 or (node.payload.size and node.shape == scores.product.shape)
    return (
        float(node.payload.flat[0])
        if fits and (node.payload == node.payload.flat[0]).all()
        else None
    )


def _is_extent(size: IrNode, extent: IrNode, steps: Container[str]) -> bool:
    if (size.op, size.attributes) != ("extent", extent.attributes):
        return False
    source = size.inputs[0]
    while source is not extent.inputs[0] and source.op in steps:
        source = source.inputs[0]
    return source is extent.inputs[0]


def _causal_amount(mask: IrNode, scores: Scores) -> float | None:
    """Of ``triu(full_like(scores, amount), 1)``, which would be as large as the scores."""
    if mask.op != "where" or _number_in(mask.inputs[2], scores) != 0:
        return None
    condition, full, _ = mask.inputs
    rows, columns = (
        (_outline(size, full) for size in extents(full)[-2:]) if full.ndim > 1 else ((), ())
    )
    later: object = ("integer", {"operator": "add"}, ("arange", {}, rows), 1)
    wanted: object = (
        "compare",
        {"relation": "at_most"},
        ("unsqueeze", {"axis": 1}, later),
        ("arange", {}, columns),
    )
    if _outline(condition, full) != wanted:
        return None
    return _number_in(full, scores, ["affine"])  # a mask may have added rows or columns


def _outline(node: IrNode, leaf: IrNode, depth: int = 6) -> object:
    """Its ops, attributes and numbers as nested tuples, for comparing."""
    if node is leaf or not depth:
        return id(node)
    if node.op == "constant" and node.payload.size == 1:
        return node.payload.item()
    return (node.op, node.attributes, *(_outline(x, leaf, depth - 1) for x in node.inputs))
