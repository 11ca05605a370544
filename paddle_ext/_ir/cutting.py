"""Cuts a model into regions.

A region is a run of the ops that we take, which ends before any other op needs one of its results
or changes a tensor. So Paddle's ops keep their order, and no region can feed itself through them.
"""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from .._paddle.graph import Graph, Node, Value
from .lowering import Lowering
from .nodes import DTYPES, IrNode, in_order

_MOST_NODES = 2000  # keeps a region far below the format's limit
_TYPE_STEP = 16  # as in custom_ops/ops/network/network_op.cc


class Region(NamedTuple):
    nodes: list[Node]
    inputs: list[Value]
    outputs: list[Value]


def cut(graph: Graph, lowering: Lowering, most_values: int) -> tuple[list[Region], set[Node]]:
    """The regions, each with at most ``most_values`` inputs and outputs, and the ops that stay."""
    kept = set[Node]()
    readers: dict[Value, set[Node]] = collections.defaultdict(set)
    for block in reversed(graph.blocks):  # inner first: an `if` or `while` reads what its body does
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
    runs = (run for block in graph.blocks for run in _runs(block, kept, lowering))
    return [r for run in runs for r in _within_limits(run, lowering, readers, most_values)], kept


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
    run: list[Node], lowering: Lowering, readers: Mapping[Value, set[Node]], most_values: int
) -> Iterator[Region]:
    members = set(run)
    results = {
        value: None for node in run for value in node.outputs if value in lowering.definitions
    }
    inputs = list(
        {value: None for node in run for value in lowering.reads[node] if value not in results}
    )
    outputs = [value for value in results if value and not readers[value] <= members]
    if max(len(inputs), len(outputs)) > most_values or len(run) > _MOST_NODES:
        for half in (run[: len(run) // 2], run[len(run) // 2 :]):
            yield from _within_limits(half, lowering, readers, most_values)
    elif outputs:
        yield Region(run, inputs, outputs)


def input_node(ndim: int, dtype: str = "float32", shape: tuple[int, ...] | None = None) -> IrNode:
    return IrNode("input", [], {"shape": [-1] * ndim}, ndim, dtype, shape=shape)


def joined(
    inputs: Sequence[Value], roots: Sequence[IrNode], definitions: Mapping[Value, IrNode]
) -> tuple[list[IrNode], list[IrNode]]:
    """Links the IR nodes of a region's ops into one graph, as copies: regions may share a size.

    Returns the IR nodes of its inputs, and the copies of ``roots``.
    """
    sources = {x: input_node(len(x.shape or ()), x.dtype, x.shape) for x in inputs}

    def parts(ir_node: IrNode) -> list[IrNode]:
        if ir_node.op != "value":
            return ir_node.inputs
        return [sources.get(ir_node.payload) or definitions[ir_node.payload]]

    copies: dict[IrNode, IrNode] = {}
    for ir_node in in_order(roots, parts):
        copied = [copies[part] for part in parts(ir_node)]
        copies[ir_node] = (
            copied[0] if ir_node.op == "value" else dataclasses.replace(ir_node, inputs=copied)
        )
    return [copies.get(ir_node, ir_node) for ir_node in sources.values()], [
        copies[ir_node] for ir_node in roots
    ]


def declaration(outputs: Sequence[Value]) -> list[int]:
    """The attribute ``outputs`` of a region's op."""
    numbers = []
    for output in outputs:
        shape = output.shape or ()
        numbers += [len(shape) + _TYPE_STEP * DTYPES.index(output.dtype), *shape]
    return numbers
