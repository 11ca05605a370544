"""Replaces each region of a graph that is about to get its backward pass by one op."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence

import paddle

from ..._ir.cutting import Region, cut, declaration, input_node, joined
from ..._ir.lowering import Lowering
from ..._ir.nodes import IrNode, in_order, tensor
from ..._ir.ops.operands import need
from ..._ir.usage import Usage
from ..._paddle.graph import Graph, Node, Value
from ..._paddle.pir import PirGraph
from .builders import detached
from .definition import define
from .gradients import is_differentiable
from .rules import RULES

_log = logging.getLogger("paddle_ext")

_MOST_VALUES = 4096
# A region repays the copies at its edges only if it has one of these.
_HEAVY = """layer layer_grad matmul normalise layer_norm softmax log_softmax max min resize_bilinear
    resize_nearest""".split()  # noqa: SIM905
_EFFECTS = ("coefficients", "dropout_mask")  # they update running statistics, or the random state
_INPUTS = ("float32", "bool")
_BOUNDARY = ("data", "parameter", "shadow_output")
# The ops that draw random numbers, besides dropout. A region may move past them.
_DRAWS = """bernoulli bernoulli_ binomial dirichlet exponential_ gaussian gaussian_inplace_
    gumbel_softmax multinomial poisson randint randperm rrelu standard_gamma uniform
    uniform_inplace_ truncated_gaussian_random""".split()  # noqa: SIM905


def replace_regions(graph: PirGraph, trains: bool) -> None:
    """A graph that already holds gradient ops takes second derivatives, which a region lacks."""
    if paddle.get_device() != "cpu" or any(node.type.endswith("_grad") for node in graph.nodes):
        return
    _take_on_statistics(graph)
    lowering = _lowered(graph, trains)
    regions, _ = cut(graph, lowering, _MOST_VALUES)
    worth_it = {
        n for region in regions if _ir_nodes_of(region, lowering, _HEAVY) for n in region.nodes
    }
    for node in set(lowering.reads) - worth_it:
        del lowering.reads[node]
        lowering.reasons[node] = "it is light, and not beside a layer"
    _keep_draws_in_order(graph, lowering)
    regions, kept = cut(graph, lowering, _MOST_VALUES)
    for node, reason in lowering.reasons.items():
        if node.type not in _BOUNDARY and any(y and y.dtype == "float32" for y in node.outputs):
            _log.debug("accelerate: %s: left (%s)", node.name, reason)
    reached = _reached_by_gradients(graph) if trains else set()
    for region in regions:
        _insert(graph, region, lowering, reached)
    graph.remove([n for n in graph.nodes if n not in kept], has_other_owners=False)


def _keep_draws_in_order(graph: Graph, lowering: Lowering) -> None:
    """Regions draw dropout's masks only if Paddle's own ops draw nothing, so that a seed holds."""
    dropouts = [n for n in graph.nodes if n.type == "dropout" and not n.attributes["is_test"]]
    taken = [node for node in dropouts if node in lowering.reads]
    if taken != dropouts or any(node.type in _DRAWS for node in graph.nodes):
        for node in taken:
            del lowering.reads[node]
            lowering.reasons[node] = "the graph draws other random numbers too"


def _is_trained(value: Value) -> bool:
    return not value.handle.stop_gradient


def _reached_by_gradients(graph: Graph) -> set[Value]:
    reached = set[Value]()
    for node in reversed(graph.blocks[0]):
        if node.type == "shadow_output" or node.overwrites or not reached.isdisjoint(node.outputs):
            reached.update(filter(_is_trained, node.reads()))
    return reached


def _take_on_statistics(graph: Graph) -> None:
    """A region updates a norm's statistics unknown to the graph, so nothing else may read them."""
    readers = Usage(graph.blocks).readers
    for node in graph.blocks[0]:
        if node.type == "batch_norm_":
            node.overwrites = [] if node.attributes["use_global_stats"] else node.inputs[1:3]
            is_sole_reader = all(readers[x] == [node] for x in node.overwrites)
            if is_sole_reader and not any(readers[y] for y in node.outputs[1:]):
                node.type, node.overwrites = "batch_norm", []


def _lowered(graph: Graph, trains: bool) -> Lowering:
    outermost = set(graph.blocks[0])
    changed = {x for node in graph.nodes for x in node.overwrites}

    def veto(node: Node, outputs: Mapping[Value, IrNode]) -> None:
        need(node in outermost or not trains, "it is inside control flow")
        need(changed.isdisjoint(node.reads()), "the backward pass would read a changed tensor")
        need(all(y.dtype == "float32" for y in outputs), "its result is not float32")
        for ir_node in in_order(outputs.values()):
            need(ir_node.op != "value" or ir_node.dtype in _INPUTS, f"it reads {ir_node.dtype}")
            need(is_differentiable(ir_node), "it has no gradient here")

    lowering = Lowering(graph.blocks, {}, RULES, veto)
    for node, reads in lowering.reads.items():
        for y in node.outputs:
            if y in lowering.definitions and any(map(_is_trained, reads)) and not _is_trained(y):
                lowering.definitions[y] = tensor(detached(lowering.definitions[y]))
    return lowering


def _ir_nodes_of(region: Region, lowering: Lowering, ops: Sequence[str]) -> list[IrNode]:
    made = (y for node in region.nodes for y in node.outputs if y in lowering.definitions)
    return [
        ir_node for ir_node in in_order(lowering.definitions[y] for y in made) if ir_node.op in ops
    ]


def _insert(graph: PirGraph, region: Region, lowering: Lowering, reached: set[Value]) -> None:
    nodes, inputs, outputs = region
    roots = [*(lowering.definitions[y] for y in outputs), *_ir_nodes_of(region, lowering, _EFFECTS)]
    sources, roots = joined(inputs, roots, lowering.definitions)
    for index, source in enumerate(sources):
        if source.ndim == 0:  # Paddle's custom grad ops would take a 0-D input for a missing one
            inputs[index], sources[index] = (
                graph.as_vector(inputs[index], before=nodes[-1]),
                input_node(1, source.dtype),
            )
            source.op, source.inputs, source.attributes = "reshape", [sources[index]], {}
    op, attributes = define(
        list(zip(sources, map(_is_trained, inputs))),
        [(ir_node, y in reached) for ir_node, y in zip(roots, outputs)],
        roots[len(outputs) :],
    )
    inputs = graph.detached_except(inputs, attributes["gradients"], before=nodes[-1])
    call = op.call(inputs, [*outputs, None], {**attributes, "outputs": declaration(outputs)})
    graph.insert(call, before=nodes[-1])
