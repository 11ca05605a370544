"""Reads a program of either IR into our graph."""

from __future__ import annotations

from typing import Any

from .graph import Graph, Value
from .legacy import LegacyGraph
from .modes import is_pir_program
from .pir import PirGraph

# Paddle leaves the shapes or the dtypes of some outputs unset. These are by the output's index.
_UNDECLARED: dict[str, dict[int, tuple[tuple[int, ...], str]]] = {
    "viterbi_decode": {0: ((-1,), "float32"), 1: ((-1, -1), "int64")},
    "generate_proposals": {2: ((-1,), "int32")},
}


def read_graph(program: Any) -> Graph:
    graph = PirGraph(program) if is_pir_program(program) else LegacyGraph(program)
    _complete_declarations(graph)
    return graph


def _complete_declarations(graph: Graph) -> None:
    completed = set[Value]()
    for node in graph.nodes:
        if node.type in _UNDECLARED and node.inputs[0].dtype == "float32":
            for index, y in enumerate(node.outputs):
                if y and index in _UNDECLARED[node.type]:
                    y.shape, y.dtype = _UNDECLARED[node.type][index]
                    completed.add(y)
        elif node.type in ("assign", "cast", "scale") and (x := node.inputs[0]) in completed:
            for y in filter(None, node.outputs):
                y.shape, y.dtype = x.shape, (y if node.type == "cast" else x).dtype
                completed.add(y)
