"""Goes through a model's ops in order, and finds what we can do of each."""

from __future__ import annotations

import dataclasses
import inspect
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._paddle import Array
from .._paddle.graph import Node, Value
from .nodes import (
    DTYPES,
    IrNode,
    Known,
    RankVaries,
    Unsupported,
    are_known,
    in_order,
    tensor,
)
from .ops import RULES
from .ops.operands import need
from .usage import Usage

OP_PREFIX = "paddle_ext_network_"
# As custom_ops/ops/network and custom_ops/network/graph.h allow.
MOST_VALUES, _MOST_AXES = 16, 8
# These fail unless their first input has the rank that the model declares.
_CHECK_THE_RANK = ("transpose", "conv2d", "depthwise_conv2d", "pool2d", "pad3d", "rnn")
_FOLDED_DTYPES = (*DTYPES, "float64", "float16", "int8", "uint8")
# A folded constant is stored with the model, so it may have only MOST_ELEMENTS elements, plus
# _MOST_GROWTH for each stored element that it is computed from.
MOST_ELEMENTS, _MOST_GROWTH = 1 << 20, 4
FOLLOWS_A_VARYING_RANK = "the rank of an input varies"
TOO_LARGE = "storing its constant result would make the model much larger"


class Constants(NamedTuple):
    """The ops that Paddle has already computed from the parameters alone."""

    nodes: set[Node]
    arrays: dict[Value, Array]  # those of their outputs that an op with a rule reads
    reasons: dict[Node, str]  # why each other constant node stays with Paddle


def is_too_large(shape: Sequence[int] | None, stored_elements: int = 0) -> bool:
    return math.prod(max(n, 1) for n in shape or ()) > (
        MOST_ELEMENTS + _MOST_GROWTH * stored_elements
    )


Rules = Mapping[str, Callable[..., Any]]
# Raises Unsupported to refuse an op, given the IR nodes of its outputs.
Veto = Callable[[Node, Mapping[Value, IrNode]], None]


class Lowering:
    """A Node is one of Paddle's ops, and a Value one of its tensors. IrNodes are ours."""

    def __init__(
        self,
        blocks: Sequence[Sequence[Node]],
        parameters: Mapping[str, Array],
        rules: Rules = RULES,
        veto: Veto = lambda *_: None,
        constants: Constants | None = None,
    ) -> None:
        """The outermost block comes first."""
        self.definitions: dict[Value, IrNode] = {}  # for each output of an op that we take
        self.reads: dict[Node, list[Value]] = {}  # for each such op, what its IrNodes read
        self.folded = set[Node]()  # constants and sizes; they stay only if Paddle's ops read them
        self.arrays: dict[Value, Array] = {}  # the outputs of the folded ops
        self.reasons: dict[Node, str] = {}  # why each other op stays with Paddle
        self._usage, self._constants = Usage(blocks), constants or Constants(set(), {}, {})
        self._parameters, self._rules, self._veto = parameters, rules, veto
        self._unranked, self._mistyped = set[Any](), set[Value]()
        for node in itertools.chain(*blocks):
            self._visit(node)

    def _visit(self, node: Node) -> None:
        try:
            self._take(node)
        except Unsupported as reason:
            self.reasons[node] = str(reason)
            if isinstance(reason, RankVaries) and node.type != "reshape":
                self._unranked.update(y.variable for y in node.outputs if y)

    def _take(self, node: Node) -> None:
        need(node not in self._constants.reasons, self._constants.reasons.get(node, ""))
        if node in self._constants.nodes:
            computed = self._constants.arrays
            self._fold(node, {y: computed[y] for y in node.outputs if y and y in computed})
            return
        self._check_dtypes(node)
        need(OP_PREFIX not in node.type, "it is already optimised")
        need(not node.captured, "it is control flow; what lies inside is taken apart from it")
        need(node.type in self._rules or node.type == "parameter", "it has no kernel here")
        need(all(x.shape is not None for x in node.reads()), "it reads a list of tensors")
        if any(x.variable in self._unranked for x in node.reads()):
            raise RankVaries(FOLLOWS_A_VARYING_RANK)
        is_ours = (x in self.definitions or x in self.arrays for x in node.overwrites)
        need(
            all(is_ours) and self._usage.changed.isdisjoint(node.overwrites),
            "it changes a tensor in place",
        )
        try:
            self._record(node, self._results(node, keeps_sizes=True))
        except Unsupported:
            if not any(self._holds_sizes(x) for x in node.reads()):
                raise
            self._record(node, self._results(node, keeps_sizes=False))

    def _check_dtypes(self, node: Node) -> None:
        """Paddle declares ``any`` of integers to be integers, and then computes booleans."""
        not_booleans = [y for y in node.outputs if y and y.dtype != "bool"]
        is_misstated = node.type in ("any", "all") and not_booleans
        if is_misstated or not self._mistyped.isdisjoint(node.reads()):
            self._mistyped.update(() if node.type == "cast" else not_booleans)
            raise Unsupported("the model misstates the dtype of a tensor")

    def _holds_sizes(self, value: Value) -> bool:
        return value in self.arrays and self.arrays[value].dtype == object

    def _results(self, node: Node, keeps_sizes: bool) -> list[Any]:
        """Without ``keeps_sizes``, a size becomes a tensor like any other."""
        if node.type == "parameter":
            need(node.attributes["parameter_name"] in self._parameters, "it is not stored")
            return [self._parameters[node.attributes["parameter_name"]]]

        def operand(item: Any) -> Any:
            if not isinstance(item, Value):
                return [operand(part) for part in item] if isinstance(item, list) else item
            if item not in self.arrays:
                shape = self.definitions.get(item, item).shape
                return IrNode("value", [], {}, len(shape or ()), item.dtype, item, shape=shape)
            is_whole = item.dtype.startswith("int") or node.type in ("arange", "cast")
            if self._holds_sizes(item) and not (keeps_sizes and is_whole):
                return dataclasses.replace(tensor(self.arrays[item], item.dtype), shape=item.shape)
            return self.arrays[item]

        function = self._rules[node.type]
        signature = inspect.signature(function)
        operands, attributes = list(map(operand, node.inputs)), self._attributes(node, signature)
        try:
            signature.bind(*operands, **attributes)
        except TypeError as error:
            raise Unsupported(f"its attributes are not the usual ones: {error}") from None
        result = function(*operands, **attributes)
        return result if isinstance(result, list) else [result]

    def _attributes(self, node: Node, signature: inspect.Signature) -> dict[str, Any]:
        """The op's own, and those facts about its output and readers that its rule asks for."""
        attributes, result = dict(node.attributes), node.outputs[0]
        if "dtype" in signature.parameters and result:
            attributes["dtype"] = result.dtype
        if "results" in signature.parameters:
            attributes["results"] = [(y.dtype, len(y.shape or ())) for y in node.outputs if y]
        if node.type == "squeeze":
            attributes["fate"] = self._fate_of_a_squeeze(result)
        if node.arguments:  # the loop itself is one reader of each
            attributes["are_read"] = [
                any(reader is not node for reader in self._usage.readers[x])
                or any(x in operand for operand in (node.inputs[-1], node.inputs[-2:-1]))
                for x in node.arguments
            ]
        return attributes

    def _fate_of_a_squeeze(self, result: Value | None) -> str:
        is_checked = any(
            reader.type in _CHECK_THE_RANK and reader.inputs[0] is result
            for reader in self._usage.readers[result]
        )
        return "assumed" if is_checked else "unknown"

    def _record(self, node: Node, results: Sequence[Known | None]) -> None:
        made: dict[Any, Any] = {}
        for index, (result, output) in enumerate(itertools.zip_longest(results, node.outputs)):
            if index == 0 or self._is_read(output):
                need(
                    result is not None and output and output.shape is not None,
                    "an output that we lack is used",
                )
                made[output] = result
        if self._folds(node, made):
            self._fold(node, made)
            return
        _check_ranks(made)
        ir_nodes = {output: tensor(result, output.dtype) for output, result in made.items()}
        self._veto(node, ir_nodes)
        reads = _checked_reads(ir_nodes)
        self._check_limits(reads, len(ir_nodes))
        self.reads[node] = reads
        self.definitions.update(ir_nodes)
        for ir_node in in_order(ir_nodes.values()):
            ir_node.name = "" if ir_node.op == "value" else node.name
        for output, ir_node in ir_nodes.items():  # a rule may know a size that Paddle does not
            known = ir_node.shape or output.shape
            ir_node.shape = tuple(n if n >= 0 else m for n, m in zip(output.shape, known))

    def _is_read(self, value: Value | None) -> bool:
        return bool(self._usage.readers[value])

    def _folds(self, node: Node, results: dict[Value, Any]) -> bool:
        if not are_known(*results.values()):
            return False
        if node.type != "parameter":
            _check_ranks(results)
        need(
            self._usage.changed.isdisjoint([*results, *node.reads()]),
            "another op changes it in place",
        )
        stored = sum(self.arrays[x].size for x in node.reads() if x in self.arrays)
        is_small = not any(is_too_large(array.shape, stored) for array in results.values())
        need(is_small or node.type == "parameter", TOO_LARGE)
        return True

    def _check_limits(self, reads: Sequence[Value], results: int) -> None:
        need(reads, "its inputs are constants")
        need(max(len(reads), results) <= MOST_VALUES, "it has too many inputs or outputs")

    def _fold(self, node: Node, arrays: Mapping[Value, Array]) -> None:
        self.arrays.update({output: _as_output(array, output) for output, array in arrays.items()})
        self.folded.add(node)


def _check_ranks(results: Mapping[Value, Known]) -> None:
    """The legacy IR declares one rank for a variable, to which a loop may give several.

    Old models also confuse a number with a vector of one, which does no harm.
    """
    for output, result in results.items():
        is_a_number = result.ndim <= 1 and output.shape in ((), (1,))
        if not is_a_number and result.ndim != len(output.shape or ()):
            raise RankVaries("its output's rank is not the declared one")


def _as_output(array: Any, output: Value) -> Array:
    """A folded result, in its output's dtype."""
    if output.dtype == "bfloat16" and array.dtype == "uint16":
        return np.asarray(np.left_shift(array, 16, dtype="uint32").view("float32"))
    need(output.dtype in _FOLDED_DTYPES, f"it has no kernel here for {output.dtype}")
    if array.dtype == object and not are_known(*array.flat):
        need(output.dtype in ("int32", "int64", "float32"), "it computes with a size")
        return np.asarray(array)
    with np.errstate(all="ignore"):
        return np.asarray(array).astype(output.dtype, copy=False)


def _checked_reads(results: Mapping[Value, IrNode]) -> list[Value]:
    ir_nodes = in_order(results.values())
    for ir_node in ir_nodes:
        need(
            ir_node.dtype in (*DTYPES, "size", "list"),
            f"it has no kernel here for {ir_node.dtype}",
        )
    for output, result in results.items():
        need(result.dtype == output.dtype, f"it has no kernel here for {output.dtype}")
        need(result.ndim == len(output.shape or ()), "its output's rank is unusual")
    reads = list(dict.fromkeys(ir_node.payload for ir_node in ir_nodes if ir_node.op == "value"))
    need(max(ir_node.ndim for ir_node in ir_nodes) <= _MOST_AXES, "it has too many axes")
    settings = [value for ir_node in ir_nodes for value in ir_node.attributes.values()]
    need(all(value == value for value in settings), "an attribute is NaN")
    return reads
