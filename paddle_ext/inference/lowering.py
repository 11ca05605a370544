"""Goes through a model's ops in order, and finds what we can do of each."""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._paddle.graph import Node, Value
from . import rules_images, rules_math, rules_shapes  # noqa: F401  they fill RULES
from .operands import RULES, need
from .terms import Array, Known, RankVaries, Size, Term, Unsupported, in_order

OP_PREFIX = "paddle_ext_network_"
# As custom_ops/ops/network and custom_ops/network/graph.h allow.
MOST_INPUTS, MOST_OUTPUTS, _MOST_AXES = 16, 16, 8


@dataclasses.dataclass
class Lowering:
    definitions: dict[Value, Term]  # of the outputs of the nodes that we take
    reads: dict[Node, list[Value]]  # for each node that we take, what its terms refer to
    folded: set[Node]  # constants and sizes, which stay only where Paddle's ops read them
    reasons: dict[Node, str]  # why each other node stays


def lower(nodes: Sequence[Node], parameters: Mapping[str, Array]) -> Lowering:
    lowering = Lowering({}, {}, set(), {})
    overwritten = {value for node in nodes for value in node.overwrites}
    last_reader = {value: node for node in nodes for value in node.reads()}
    known: dict[Value, Array] = {}
    unranked = set["Value | None"]()
    for node in nodes:
        try:
            if not unranked.isdisjoint(node.reads()):
                raise RankVaries("the rank of an input depends on a size")
            # Changing a result of ours that nothing reads again is making a new one.
            is_pure = all(
                x in lowering.definitions and last_reader.get(x) is node for x in node.overwrites
            )
            need(is_pure, "it works in place")
            results = _apply_rule(node, known, parameters)
            outputs = [value for value in node.outputs[: len(results)] if value is not None]
            need(len(outputs) == len(results), "its outputs are unusual")
            need(
                last_reader.keys().isdisjoint(node.outputs[len(results) :]),
                "a second output is used",
            )
            if all(isinstance(result, np.ndarray) for result in results):
                need(overwritten.isdisjoint([*outputs, *node.reads()]), "it is changed in place")
                known.update(zip(outputs, map(_as_output, results, outputs)))
                lowering.folded.add(node)
            else:
                lowering.reads[node] = _checked_reads(results, outputs)
                lowering.definitions.update(zip(outputs, results))
        except Unsupported as reason:
            lowering.reasons[node] = str(reason)
            if isinstance(reason, RankVaries) and node.type != "reshape":
                unranked.update(node.outputs)
    return lowering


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
        return Term("value", [], (), len(item.shape or ()), item)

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
    need(not any(np.isnan(term.numbers).any() for term in terms), "an attribute is NaN")
    need(
        len(reads) <= MOST_INPUTS and len(outputs) <= MOST_OUTPUTS,
        "it has too many inputs or outputs",
    )
    return reads
