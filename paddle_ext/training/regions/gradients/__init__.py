"""Differentiates a graph of IR nodes, into more nodes of the runtime's own ops."""

from __future__ import annotations

from collections.abc import Sequence

from ...._ir.nodes import IrNode, in_order
from ...._ir.ops.operands import need
from ..partials import Partial, ThroughNorm, total
from . import functions, layers, moves, second_order  # noqa: F401  they fill RULES
from .table import RULES

# These need no rule. A norm's rule skips its moments and coefficients, and gives the gradients
# of its scale, bias and input directly.
_INERT = (
    "value",
    "input",
    "constant",
    "from_size",
    "detach",
    "cast",  # of booleans or integers
    "moments",
    "coefficients",
    "dropout_mask",
)
# What a region may do with booleans and integers, on the way to a mask.
_OF_MASKS = (*_INERT, "compare", "integer", "arange", "unsqueeze")


def is_differentiable(node: IrNode) -> bool:
    if node.op == "grid_sample":
        return not node.attributes["nearest"] and node.attributes["outside"] == "zeros"
    if node.op == "pad":
        return "pads" in node.attributes
    if node.dtype == "size":
        return node.op != "read_size"
    if node.dtype != "float32":
        return node.op in _OF_MASKS
    return node.op in (*RULES, *_INERT)


def gradients(
    outputs: Sequence[IrNode], upstream: Sequence[IrNode | None], inputs: Sequence[IrNode]
) -> list[IrNode | None]:
    """The gradients of ``inputs``, given those of the outputs. None where there is none.

    The outputs may themselves be gradients. Raises Unsupported if one of their ops has no rule.
    """
    nodes, wanted = in_order(outputs), set(inputs)
    for node in nodes:
        if node.op != "detach" and node.dtype == "float32" and not wanted.isdisjoint(node.inputs):
            wanted.add(node)
    partials: dict[IrNode, list[Partial]] = {}
    for node, given in zip(outputs, upstream):
        if given and node in wanted:
            partials.setdefault(node, []).append(given)
    for node in reversed(nodes):
        if node.op == "input" or not (own := partials.get(node)):
            continue
        need(node.op in RULES, "it has no second derivative")
        is_left_to_layer = (
            node.op == "layer"
            and node.inputs[2].ndim == 4
            and [type(s) for s in own] == [ThroughNorm]
        )
        for source, partial in RULES[node.op](
            node, own[0] if is_left_to_layer else total(node, own), wanted
        ):
            if source in wanted:
                partials.setdefault(source, []).append(partial)
    return [total(x, partials[x]) if x in partials else None for x in inputs]
