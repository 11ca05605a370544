"""Cuts a model into regions, and replaces each by one op.

A region is a run of the ops that we take, which ends before any other op needs one of its results
or changes a tensor. So Paddle's ops keep their order, and no region can feed itself through them.
"""

from __future__ import annotations

import collections
import ctypes
import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence

from .._native.library import on_load
from .._native.op import Op
from .._paddle.graph import Graph, Node, Value
from . import text
from .lowering import MOST_INPUTS, MOST_OUTPUTS, OP_PREFIX, Lowering, lower
from .passes import simplify
from .precision.choice import Outcome
from .report import Leftover, Report
from .terms import DTYPES, Array, Term, in_order

# Has the last word on the terms of each region, given its outputs.
Marker = Callable[[Sequence[Term]], list[Outcome]]

_MOST_NODES = 2000  # keeps a region far below the format's limit
_TYPE_STEP = 16  # as in custom_ops/ops/network/network_op.cc
_NOT_OPS = ("parameter", "data", "feed", "fetch", "yield")
# What a loop computes again from the same values is computed once. None fails on a tensor's numbers.
_HOISTED = frozenset(
    "full full_int_array matmul conv2d add multiply scale transpose reshape unsqueeze".split()  # noqa: SIM905
)


@on_load
def _define_ops(library: ctypes.CDLL) -> None:
    library.paddle_ext_define_networks()


def replace_regions(
    graph: Graph, parameters: Mapping[str, Array], marker: Marker
) -> tuple[dict[str, Array], Report]:
    """Edits the program, and returns the parameters that it gains."""
    graph.hoist_from_loops(_HOISTED)
    lowering = lower(graph.blocks, parameters)
    kept = set[Node]()
    readers: dict[Value, set[Node]] = collections.defaultdict(set)
    for block in reversed(graph.blocks):  # a block decides what the op around it must capture
        for node in reversed(block):
            if node.blocks:
                inner = {each for body in node.blocks for each in body}
                node.captured = [x for x, users in readers.items() if not users.isdisjoint(inner)]
            if node in lowering.reasons or (
                node in lowering.folded and any(readers.get(y) for y in node.outputs if y)
            ):
                kept.add(node)
            for value in node.reads() if node in kept else lowering.reads.get(node, ()):
                readers[value].add(node)

    weights: dict[str, Array] = {}
    layers: list[Outcome] = []
    for run in (run for block in graph.blocks for run in _runs(block, kept, lowering)):
        for region, inputs, outputs in _within_limits(run, lowering, readers):
            sources, results = _joined(inputs, outputs, lowering.definitions)
            layers += marker(results)
            graph_text, array = text.write(sources, results)
            name = f"paddle_ext_weights_{len(weights)}_{array[:3].astype('<u2').tobytes().hex()}"
            weights[name] = array
            shapes = [number for value in outputs for number in _declaration(value)]
            call = Op(f"{OP_PREFIX}{len(inputs)}_{len(outputs)}").call(
                [graph.add_parameter(name, array.size), *inputs],
                outputs,
                {"graph": graph_text, "outputs": shapes},
            )
            graph.insert(call, before=region[-1])
    nodes = [node for block in graph.blocks for node in block]
    graph.remove([node for node in nodes if node not in kept], has_other_owners=False)

    left = [node for node in nodes if node in lowering.reasons and node.type not in _NOT_OPS]
    return weights, Report(
        len(weights),
        collections.Counter(node.type for node in lowering.reads),
        [
            Leftover(node.type.removeprefix("legacy."), node.name, lowering.reasons[node])
            for node in left
        ],
        layers,
    )


def _declaration(output: Value) -> list[int]:
    """Its part of the op's attribute ``outputs``."""
    shape = output.shape or ()
    return [len(shape) + _TYPE_STEP * DTYPES.index(output.dtype), *shape]


def _runs(nodes: Sequence[Node], kept: set[Node], lowering: Lowering) -> Iterator[list[Node]]:
    run, results = list[Node](), set["Value | None"]()
    for node in nodes:
        if node in lowering.reads:
            run.append(node)
            results.update(node.outputs)
        elif node in kept and (node.overwrites or not results.isdisjoint(node.reads())):
            yield run
            run, results = [], set()
    yield run


def _within_limits(
    run: list[Node], lowering: Lowering, readers: Mapping[Value, set[Node]]
) -> Iterator[tuple[list[Node], list[Value], list[Value]]]:
    """Regions that the op can hold, with their inputs and outputs."""
    members = set(run)
    results = {
        value: None for node in run for value in node.outputs if value in lowering.definitions
    }
    inputs = list(
        {value: None for node in run for value in lowering.reads[node] if value not in results}
    )
    outputs = [value for value in results if value and not readers[value] <= members]
    if len(inputs) > MOST_INPUTS or len(outputs) > MOST_OUTPUTS or len(run) > _MOST_NODES:
        for half in (run[: len(run) // 2], run[len(run) // 2 :]):
            yield from _within_limits(half, lowering, readers)
    elif outputs:
        yield run, inputs, outputs


def _input_term(value: Value) -> Term:
    ndim = len(value.shape or ())
    return Term("input", [], {"shape": [-1] * ndim}, ndim, value.dtype, shape=value.shape)


def _joined(
    inputs: Sequence[Value], outputs: Sequence[Value], definitions: Mapping[Value, Term]
) -> tuple[list[Term], list[Term]]:
    """Joins copies of the nodes' terms into one graph, since regions may share a size."""
    sources = {value: _input_term(value) for value in inputs}

    def parts(term: Term) -> list[Term]:
        if term.op != "value":
            return term.inputs
        return [sources.get(term.payload) or definitions[term.payload]]

    copies: dict[Term, Term] = {}
    for term in in_order([definitions[value] for value in outputs], parts):
        joined = [copies[part] for part in parts(term)]
        copies[term] = joined[0] if term.op == "value" else dataclasses.replace(term, inputs=joined)
    results = simplify([copies[definitions[value]] for value in outputs])
    return [copies.get(term, term) for term in sources.values()], results
