"""Rewrites a static Program. One that does not train gets only the depthwise op."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, Optional, Union

import paddle

from .. import _paddle
from .._ir.usage import Usage
from .._native.op import Op
from .._paddle.graph import Graph, Node, Value
from ..conv import suitability
from ..conv.functional import WITHOUT_BIAS
from ..conv.options import as_stock_computes
from . import ops

# For each op that we know, its name and the reason it was left, or None if it was swapped.
Outcomes = list[tuple[str, Optional[str]]]

_CONVOLUTIONS = ("conv2d", "depthwise_conv2d")
_NORMS = ("batch_norm", "batch_norm_")
_KNOWN = (*_CONVOLUTIONS, *_NORMS, *ops.ACTIVATIONS)


class _Swap(NamedTuple):
    op: Op
    inputs: Sequence[Value]
    attributes: dict[str, Any]
    gradients: list[Node]


_SwapOrReason = Union[_Swap, str]


def swap_in_program(program: Any) -> Outcomes:
    """Swaps ops one for one, since the user may yet fetch any variable."""
    return _Rewriter(_paddle.read_graph(program)).run()


def _obstacle_to_training(graph: Graph) -> str | None:
    if paddle.get_device() != "cpu":
        return "not on the CPU"
    gradients = [node.type for node in graph.nodes if node.type.endswith("_grad")]
    if not gradients:
        return "the program has no backward pass; accelerate after minimize, or use optimize"
    if any(kind.endswith(("_double_grad", "_grad_grad")) for kind in gradients):
        return "the program takes second derivatives"
    return None


class _Rewriter:
    def __init__(self, graph: Graph) -> None:
        self._graph, self._readers = graph, Usage(graph.blocks).readers
        self._replaced: dict[Node, None] = {}
        self._obstacle = _obstacle_to_training(graph)

    def run(self) -> Outcomes:
        outcomes = Outcomes()
        for block in self._graph.blocks:
            for node in block:
                if node.type not in _KNOWN:
                    continue
                swap = self._plan(node, is_nested=block is not self._graph.blocks[0])
                name = f"{node.type} #{len(outcomes)}"
                outcomes.append((name, swap if isinstance(swap, str) else None))
                if isinstance(swap, _Swap):
                    self._make(node, swap)
        self._graph.remove(list(self._replaced), has_other_owners=True)
        return outcomes

    def _plan(self, node: Node, is_nested: bool) -> _SwapOrReason:
        if any(key.startswith("fuse_") and value for key, value in node.attributes.items()):
            return "fused with another op"
        if node.type in _CONVOLUTIONS:
            shape, groups = node.inputs[1].shape, node.attributes["groups"]
            if suitability.is_depthwise(shape, groups):
                reason = suitability.reason_to_leave(shape, groups, node.attributes["strides"])
                return reason or self._convolution(WITHOUT_BIAS, node)
            if node.attributes.get("data_format") == "NHWC":
                return "channels last"
        if self._obstacle:
            return self._obstacle
        if is_nested:
            return "inside control flow"
        if any(value.dtype != "float32" or 0 in (value.shape or ()) for value in node.reads()):
            return "not float32, or empty"
        if node.type in _CONVOLUTIONS:
            return self._convolution(ops.CONV, node)
        if not _paddle.is_pir_program(self._graph.program):
            return "the legacy IR"
        return self._norm(node) if node.type in _NORMS else self._activation(node)

    def _gradient_among_readers(self, node: Node, *values: Any) -> list[Node]:
        kind = f"{node.type.rstrip('_')}_grad"
        readers = {reader: None for value in values for reader in self._readers[value]}
        return [other for other in readers if other.type == kind and other not in self._replaced]

    def _convolution(self, op: Op, node: Node) -> _Swap:
        options = _options(node)
        gradients = [
            other
            for other in self._gradient_among_readers(node, node.inputs[0])
            if other.inputs[:2] == node.inputs and _options(other) == options
        ]
        return _Swap(op, node.inputs, options, gradients)

    def _activation(self, node: Node) -> _Swap:
        ramp = [node.attributes[key] for key in ("slope", "offset") if node.type == "hardsigmoid"]
        attributes = ops.activation_attributes(node.type, *ramp)
        (x,), (y,) = node.inputs, node.outputs
        # What Paddle's grad op reads before the output's gradient.
        saved = {"hardswish": [x], "swish": [x], "silu": [x, y]}.get(node.type, [y])
        gradients = [
            other
            for other in self._gradient_among_readers(node, *saved)
            if other.inputs[:-1] == saved
        ]
        return _Swap(ops.activation_op(node.type), node.inputs, attributes, gradients)

    def _norm(self, node: Node) -> _SwapOrReason:
        x, mean, variance, scale, bias = node.inputs
        stock = node.attributes
        if stock["data_format"] != "NCHW" or len(x.shape) != 4 or scale is None or bias is None:
            return "not NCHW with a scale and a bias"
        if max(x.shape[0], *x.shape[2:]) <= 1 or stock["trainable_statistics"]:
            return "Paddle may apply a rule of its own"
        gradients = self._gradient_among_readers(node, *node.outputs[1:])
        # The graph does not know that our op changes the statistics, so it cannot order readers.
        others = {n for v in (mean, variance, *node.outputs[1:]) for n in self._readers[v]}
        are_fixed = mean.handle.stop_gradient and variance.handle.stop_gradient
        if others - {node, *gradients} or not are_fixed or not self._readers[node.outputs[0]]:
            return "its statistics have another use"

        settings = (stock[key] for key in ("momentum", "epsilon", "is_test", "use_global_stats"))
        inputs = [x, scale, bias, mean, variance]
        return _Swap(ops.NORM, inputs, ops.norm_attributes(*settings), gradients)

    def _make(self, node: Node, swap: _Swap) -> None:
        call = swap.op.call(swap.inputs, [node.outputs[0], None], swap.attributes)
        self._graph.insert(call, before=node)
        if swap.op is ops.NORM:
            self._graph.declare_written(swap.inputs[3:], before=node)
        for gradient in swap.gradients:
            self._graph.insert_gradient(
                call, gradient.inputs[-1], gradient.outputs, before=gradient
            )
        self._replaced.update(dict.fromkeys([node, *swap.gradients]))


def _options(node: Node) -> dict[str, Any]:
    attributes, groups = node.attributes, node.attributes["groups"]
    return as_stock_computes(
        attributes["strides"],
        attributes["paddings"],
        attributes.get("padding_algorithm", "EXPLICIT"),
        attributes["dilations"],
        groups if suitability.is_depthwise(node.inputs[1].shape, groups) else 0,
        attributes.get("data_format", "NCHW"),
    )
