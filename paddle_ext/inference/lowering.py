"""Goes through a model's ops in order, and finds what we can do of each."""

from __future__ import annotations

import collections
import dataclasses
import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._paddle.graph import Node, Value
from .ops import RULES
from .ops.operands import need
from .terms import Array, Known, RankVaries, Size, Term, Unsupported, in_order

OP_PREFIX = "paddle_ext_network_"
# As custom_ops/ops/network and custom_ops/network/graph.h allow.
MOST_INPUTS, MOST_OUTPUTS, _MOST_AXES = 16, 16, 8
# These fail unless their first input has the rank that the model declares.
_CHECK_THE_RANK = ("transpose", "conv2d", "depthwise_conv2d", "pool2d", "pad3d", "rnn")


@dataclasses.dataclass
class Lowering:
    definitions: dict[Value, Term]  # of the outputs of the nodes that we take
    reads: dict[Node, list[Value]]  # for each node that we take, what its terms refer to
    folded: set[Node]  # constants and sizes, which stay only where Paddle's ops read them
    reasons: dict[Node, str]  # why each other node stays


def lower(nodes: Sequence[Node], parameters: Mapping[str, Array]) -> Lowering:
    lowering = Lowering({}, {}, set(), {})
    overwritten = {value for node in nodes for value in node.overwrites}
    readers: dict[Value | None, list[Node]] = collections.defaultdict(list)
    for node in nodes:
        for value in node.reads():
            readers[value].append(node)
    known: dict[Value, Array] = {}
    unranked = set["Value | None"]()
    for node in nodes:
        try:
            if not unranked.isdisjoint(node.reads()):
                raise RankVaries("the rank of an input depends on a size")
            # Changing a result of ours that nothing reads again is making a new one.
            is_pure = all(
                x in lowering.definitions and readers[x][-1:] == [node] for x in node.overwrites
            )
            need(is_pure, "it works in place")
            results = _apply_rule(_with_context(node, readers), known, parameters)
            outputs = [value for value in node.outputs[: len(results)] if value is not None]
            need(len(outputs) == len(results), "its outputs are unusual")
            need(
                not any(readers[extra] for extra in node.outputs[len(results) :]),
                "a second output is used",
            )
            if all(isinstance(result, np.ndarray) for result in results):
                need(overwritten.isdisjoint([*outputs, *node.reads()]), "it is changed in place")
                known.update(zip(outputs, map(_as_output, results, outputs)))
                lowering.folded.add(node)
            else:
                lowering.reads[node] = _checked_reads(results, outputs)
                lowering.definitions.update(zip(outputs, results))
                _describe(results, outputs, node.name)
        except Unsupported as reason:
            lowering.reasons[node] = str(reason)
            if isinstance(reason, RankVaries) and node.type != "reshape":
                unranked.update(node.outputs)
    return lowering


def _with_context(node: Node, readers: Mapping[Value | None, list[Node]]) -> Node:
    """Adds to a node's attributes what its rule needs to know of its readers."""
    if node.type != "squeeze":
        return node
    result = node.outputs[0]
    is_checked = any(
        reader.type in _CHECK_THE_RANK and reader.inputs[0] is result for reader in readers[result]
    )
    return dataclasses.replace(node, attributes={**node.attributes, "rank_is_checked": is_checked})


def _describe(results: Sequence[Term], outputs: Sequence[Value], name: str) -> None:
    for term in in_order(results):
        if term.op != "value":
            term.name = name
    for result, output in zip(results, outputs):
        result.shape = output.shape


def _apply_rule(
    node: Node, known: Mapping[Value, Array], parameters: Mapping[str, Array]
) -> list[Any]:
    if node.type == "parameter":
        need(node.attributes["parameter_name"] in parameters, "it is not float32")
        return [parameters[node.attributes["parameter_name"]]]
    need(OP_PREFIX not in node.type, "it is already optimised")
    need(node.type in RULES, "it has no kernel here")

    def operand(item: Any) -> Any:
        if not isinstance(item, Value):
            return [operand(part) for part in item] if isinstance(item, list) else item
        if item in known:
            return known[item]
        need(item.dtype == "float32", "it reads a tensor that is not float32 or a constant")
        return Term("value", [], {}, len(item.shape or ()), item.dtype, item, shape=item.shape)

    operands, function = [operand(item) for item in node.inputs], RULES[node.type]
    try:
        inspect.signature(function).bind(*operands, **node.attributes)
    except TypeError as error:
        raise Unsupported(f"its attributes are not the usual ones: {error}") from None
    result = function(*operands, **node.attributes)
    return result if isinstance(result, list) else [result]


def _as_output(array: Any, output: Value) -> Array:
    """A folded result, in its output's dtype."""
    need(output.dtype in ("float32", "float64", "int32", "int64"), "it is not float32")
    if array.dtype == object and any(isinstance(item, Size) for item in array.flat):
        need(output.dtype.startswith("int"), "it computes with a size")
        return np.asarray(array)
    with np.errstate(all="ignore"):
        return np.asarray(array, output.dtype)


def _checked_reads(results: Sequence[Known], outputs: Sequence[Value]) -> list[Value]:
    for result, output in zip(results, outputs):
        need(isinstance(result, Term) and output.dtype == "float32", "it is not float32")
        need(result.ndim == len(output.shape or ()), "its output's rank is unusual")
    terms = in_order(result for result in results if isinstance(result, Term))
    reads = list(dict.fromkeys(term.payload for term in terms if term.op == "value"))
    need(reads, "its inputs are constants")
    need(max(term.ndim for term in terms) <= _MOST_AXES, "it has too many axes")
    settings = [value for term in terms for value in term.attributes.values()]
    need(all(value == value for value in settings), "an attribute is NaN")
    need(
        len(reads) <= MOST_INPUTS and len(outputs) <= MOST_OUTPUTS,
        "it has too many inputs or outputs",
    )
    return reads
