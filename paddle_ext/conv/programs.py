"""Rewrites the depthwise convolutions of a static Program."""

from __future__ import annotations

from typing import Any, Optional

from .. import _paddle
from .._paddle.graph import Node
from .functional import WITHOUT_BIAS
from .options import as_stock_computes
from .suitability import reason_to_leave

# For each convolution, its name and the reason it was left, or None if it was swapped.
Outcomes = list[tuple[str, Optional[str]]]

_STOCK_OPS = ("conv2d", "depthwise_conv2d")


def swap_in_program(program: Any) -> Outcomes:
    graph = _paddle.read_graph(program)
    replaced, outcomes = [], Outcomes()
    for nodes in graph.blocks:
        gradients = [node for node in nodes if node.type.removesuffix("_grad") in _STOCK_OPS]
        for node in [node for node in gradients if node.type in _STOCK_OPS]:
            reason = _reason_to_leave(node)
            outcomes.append((f"{node.type} #{len(outcomes)}", reason))
            if reason is not None:
                continue
            call = WITHOUT_BIAS.call(node.inputs, node.outputs, _options(node))
            graph.insert(call, before=node)
            replaced.append(node)
            for gradient in [other for other in gradients if _differentiates(other, node)]:
                graph.insert_gradient(call, gradient.inputs[2], gradient.outputs, before=gradient)
                gradients.remove(gradient)
                replaced.append(gradient)
    graph.remove(replaced, has_other_owners=True)
    return outcomes


def _reason_to_leave(node: Node) -> str | None:
    if any(key.startswith("fuse_") and value for key, value in node.attributes.items()):
        return "fused with another op"
    return reason_to_leave(node.inputs[1].shape, node.attributes["groups"])


def _options(node: Node) -> dict[str, Any]:
    attributes = node.attributes
    return as_stock_computes(
        attributes["strides"],
        attributes["paddings"],
        attributes.get("padding_algorithm", "EXPLICIT"),
        attributes["dilations"],
        attributes["groups"],
        attributes.get("data_format", "NCHW"),
    )


def _differentiates(gradient: Node, node: Node) -> bool:
    return (
        gradient.type == f"{node.type}_grad"
        and gradient.inputs[:2] == node.inputs
        and _options(gradient) == _options(node)
    )
