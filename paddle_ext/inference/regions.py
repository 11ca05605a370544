"""Replaces each region of a model by one op."""

from __future__ import annotations

import collections
import ctypes
from collections.abc import Callable, Mapping, Sequence

from .._ir import text
from .._ir.cutting import cut, declaration, joined
from .._ir.lowering import MOST_VALUES, OP_PREFIX, Lowering
from .._ir.nodes import IrNode, in_order
from .._ir.passes.simplify import simplify
from .._native.library import on_load
from .._native.op import Op
from .._paddle import Array
from .._paddle.graph import Graph, Node
from .constants import fold
from .precision.choice import Outcome
from .precision.sensitivity import exactness_of_products
from .report import Leftover, Report

# Gets a region's outputs just before it is written, and may set its products' precision.
Marker = Callable[[Sequence[IrNode]], list[Outcome]]

_NOT_OPS = ("parameter", "fetch", "yield")
# These move out of a loop if their inputs never change in it. None can fail on a tensor's numbers,
# so it is safe to run them even for a loop that has no iterations.
_HOISTED = frozenset(
    "full full_int_array matmul conv2d add multiply scale transpose reshape unsqueeze".split()  # noqa: SIM905
)


@on_load
def _define_ops(library: ctypes.CDLL) -> None:
    library.paddle_ext_define_networks()


def mark_sensitive_products(blocks: Sequence[Sequence[Node]], lowering: Lowering) -> None:
    constants = {x: array for x, array in lowering.arrays.items() if array.dtype != object}
    for node, exactness in exactness_of_products(blocks, constants).items():
        own = (lowering.definitions[y] for y in node.outputs if y in lowering.definitions)
        for ir_node in in_order(own):
            ir_node.exactness = exactness
            if ir_node.op in ("conv", "conv_transpose"):
                ir_node.attributes["direct"] = True


def _lowered(graph: Graph, parameters: Mapping[str, Array]) -> Lowering:
    graph.hoist_from_loops(_HOISTED)
    lowering = Lowering(graph.blocks, parameters, constants=fold(graph.blocks, parameters))
    mark_sensitive_products(graph.blocks, lowering)
    return lowering


def report_of(lowering: Lowering, regions: int, layers: list[Outcome]) -> Report:
    left = [
        Leftover(node.type.removeprefix("legacy."), node.name, reason)
        for node, reason in lowering.reasons.items()
        if not node.is_feed and node.type not in _NOT_OPS
    ]
    return Report(regions, collections.Counter(node.type for node in lowering.reads), left, layers)


def replace_regions(
    graph: Graph, parameters: Mapping[str, Array], marker: Marker
) -> tuple[dict[str, Array], Report]:
    """Edits the program, and returns the parameters that it gains."""
    lowering = _lowered(graph, parameters)
    regions, kept = cut(graph, lowering, MOST_VALUES)
    weights: dict[str, Array] = {}
    layers: list[Outcome] = []
    for members, inputs, outputs in regions:
        sources, results = joined(
            inputs, [lowering.definitions[y] for y in outputs], lowering.definitions
        )
        results = simplify(results)
        layers += marker(results)
        graph_text, array = text.write(sources, results)
        name = f"paddle_ext_weights_{len(weights)}_{array[:3].astype('<u2').tobytes().hex()}"
        weights[name] = array
        call = Op(f"{OP_PREFIX}{len(inputs)}_{len(outputs)}").call(
            [graph.add_parameter(name, array.size), *inputs],
            outputs,
            {"graph": graph_text, "outputs": declaration(outputs)},
        )
        graph.insert(call, before=members[-1])
    graph.remove([node for node in graph.nodes if node not in kept], has_other_owners=False)
    return weights, report_of(lowering, len(weights), layers)
