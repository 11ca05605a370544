"""Keeps one call of a model from leaving its numbers for the next.

A predictor turns whatever follows from constants alone into a parameter, even with its IR
optimisation off. In ``canvas = zeros(...); canvas[rows] = y`` the write would then last, and all
clones would share it. So each such buffer is copied by an op that the predictor cannot fold.

Paddle's ``index_put`` has a fault of the same effect: it copies its input only into an output that
is still empty. An output outlives a call if it is fetched, and under the legacy IR always.
"""

from __future__ import annotations

from .._native.op import Op
from .._paddle.graph import Graph, Node, Value

_COPY = Op("paddle_ext_fresh_copy")


def keep_calls_apart(graph: Graph) -> int:
    """Returns how many copies it added."""
    nodes = graph.nodes
    read = {x for node in nodes for x in node.reads()}
    feeds = [y for node in nodes if node.is_feed for y in node.outputs if y and y in read]
    exposed = {x for node in nodes for x in _exposed_by(node)}
    constant, count = set[Value](), 0
    for node in nodes if feeds else ():
        varying = [x for x in node.reads() if x not in constant and x.shape is not None]
        if varying and node.type == "index_put":
            _refill_output(graph, node, varying[0])
            count += 1
        if node.is_feed or node.captured or not constant.issuperset(node.reads()):
            continue
        for y in filter(None, node.outputs):
            if y in exposed and y.shape is not None and node.type != "parameter":
                graph.interpose(_COPY.call([y, feeds[0]], [y], {}), after=node)
                count += 1
            else:
                constant.add(y)
    return count


def _refill_output(graph: Graph, node: Node, anchor: Value) -> None:
    (y,) = node.outputs
    if graph.frees_values:
        graph.interpose(_COPY.call([y, anchor], [y], {}), after=node)
    else:
        graph.insert(_COPY.call([node.inputs[0], anchor], [y], {}), before=node)


def _exposed_by(node: Node) -> list[Value]:
    """The values that may be written to through this op."""
    if node.type == "yield":  # the result of an `if` shares its branch's memory
        return list(node.reads())
    # assign_value_ is in place too, but writes the same numbers in every call.
    return [] if node.type == "assign_value_" else node.overwrites
