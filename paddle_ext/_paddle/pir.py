"""Reads and edits a PIR program."""

from __future__ import annotations

import contextlib
import dataclasses
import gc
import math
import sys
import traceback
from collections.abc import Collection, Container, Iterator, Sequence
from typing import Any

import paddle
from paddle.base import core

from . import patches
from .graph import Call, Graph, Node, Value
from .modes import static_mode
from .tensors import dtype_name

_BOOKKEEPING = {
    "stop_gradient",
    "struct_name",
    "op_callstack",
    "persistable",
    "op_role",
    "chunk_id",
}


class PirGraph(Graph):
    frees_values = True

    def __init__(self, program: Any) -> None:
        super().__init__(program)
        self._values: dict[int, Value] = {}
        self._successors: dict[int, Any] = {}
        self._read_program()

    def _read_program(self) -> None:
        self.blocks = []
        self._read_block(self.program.global_block())
        changed = {x for node in self.nodes if node.type != "share_data_" for x in node.overwrites}
        for node in reversed(self.nodes):  # a detach counts as a write if its output is written to
            if node.type == "share_data_":
                node.overwrites = node.overwrites if node.outputs[0] in changed else []
                changed.update(node.overwrites)

    def hoist_from_loops(self, types: Collection[str]) -> None:
        loops = [node for node in self.nodes if node.type == "while"]
        for loop in loops:
            (body,) = loop.blocks
            varying, escaping = (
                {*loop.arguments, *loop.overwrites},
                {*loop.overwrites, *body[-1].reads()},
            )
            for node in body:
                if (
                    node.type in types
                    and varying.isdisjoint(node.reads())
                    and escaping.isdisjoint(node.outputs)
                ):
                    for op in node.handles:
                        op.move_before(loop.handles[0])
                else:
                    varying.update(filter(None, node.outputs))
        if loops:
            self._read_program()

    def mend_kernels(self) -> None:
        """PIR runs dequantize_linear on the kernel of quantize_linear."""
        nodes = [n for n in self.nodes if n.type.startswith("dequantize_linear")]
        for node in nodes:
            (x, scale), settings = (value.handle for value in node.inputs[:2]), node.attributes
            with self._inserting_before(node.handles[-1]):
                if settings.get("only_observer"):
                    y = paddle.assign(x)
                else:
                    most = settings.get("qmax") or 2 ** (settings["bit_length"] - 1) - 1
                    steps = paddle.divide(scale, paddle.full([], most, scale.dtype))
                    later_axes = [1] * (x.ndim - 1 - settings["quant_axis"] % max(x.ndim, 1))
                    shape = [] if math.prod(scale.shape) == 1 else [-1, *later_axes]
                    y = paddle.multiply(x.astype(scale.dtype), steps.reshape(shape))
            self._take_over(node.outputs[:1], [y])
        if nodes:
            self.remove(nodes, has_other_owners=False)
            self._values = {}
            self._read_program()

    def _read_block(self, block: Any) -> list[Node]:
        nodes: list[Node] = []
        self.blocks.append(nodes)
        absorbed = set[int]()
        for op in block.ops:
            if op.id() not in absorbed and not _only_packs_an_operand(op):
                nodes.append(self._read_op(op))
                absorbed.update(handle.id() for handle in nodes[-1].handles)
        return nodes

    def _read_op(self, op: Any) -> Node:
        attributes = _attributes(op)
        node = Node(op.name().partition(".")[2], [], [], attributes, [])
        for operand in op.operands_source():
            source = operand.get_defining_op() if operand.initialized() else None
            if source is not None and _only_packs_an_operand(source):
                node.inputs.append([self._value(item) for item in source.operands_source()])
                node.handles.append(source)
            else:
                node.inputs.append(self._value(operand))
        node.handles.append(op)
        results: list[Any] = []
        for result in op.results():
            users = result.all_used_ops() if result.initialized() else []
            is_unpacked = [user.name() for user in users] == ["builtin.split"]
            results += users[0].results() if is_unpacked else [result]
            node.handles += users if is_unpacked else []
        node.outputs = [self._value(result) for result in results]
        node.name = _name_of(op, node)

        if node.type == "data" and results[0].persistable:
            node.type, node.attributes = "parameter", {"parameter_name": attributes["name"]}
        elif node.type == "batch_norm_" and attributes["is_test"]:
            node.type = "batch_norm"  # it then leaves its statistics alone
        elif node.type in ("set_value_", "set_value_with_tensor_", "index_put_"):
            node.overwrites = node.inputs[:1]
        elif node.type.endswith("quantize_linear_") and attributes["is_test"]:
            node.type = node.type[:-1]
        elif node.type.endswith("_"):
            node.overwrites = list(node.reads())
        node.blocks = [self._read_block(block) for block in op.blocks()]
        for inner in (inner for block in node.blocks for inner in block):
            node.captured += inner.reads()
            node.overwrites += inner.overwrites
        if op.name() == "pd_op.while":  # its body may change a carried value in place
            node.overwrites += node.inputs
            node.arguments = [*filter(None, map(self._value, op.as_while_op().block_arguments()))]
        return node

    def _value(self, handle: Any) -> Value | None:
        if not handle.initialized():
            return None
        if handle.hash() not in self._values:
            self._values[handle.hash()] = (
                Value(tuple(handle.shape), dtype_name(handle.dtype), handle)
                if handle.is_dense_tensor_type()
                else Value(None, "", handle)
            )
        return self._values[handle.hash()]

    @contextlib.contextmanager
    def _inserting_before(self, op: Any) -> Iterator[None]:
        with (
            static_mode(pir=True),
            paddle.pir.core.program_guard(self.program, paddle.pir.Program()),
        ):
            paddle.pir.set_insertion_point(op)
            yield

    def add_parameter(self, name: str, size: int) -> Value:
        with self._inserting_before(self.program.global_block().front()):
            zeros = paddle.nn.initializer.Constant()
            handle = paddle.pir.core.create_parameter(
                "float32", [size], name, initializer=zeros, trainable=False
            )
        return Value((size,), "float32", handle)

    def insert(self, call: Call, before: Node) -> None:
        patches.refuse_second_derivatives_in_pir()
        self._insert(call, before.handles[-1])

    def _insert(self, call: Call, following: Any) -> Any:
        inputs = [value.handle for value in call.inputs.values()]
        with self._inserting_before(following):
            results = paddle._C_ops._run_custom_op(call.type, *inputs, *call.attributes.values())
        self._take_over(list(call.outputs.values()), results)
        return results[0].get_defining_op()

    def interpose(self, call: Call, after: Node) -> None:
        outermost = self.program.global_block().ops
        for op in reversed([op for op in outermost if op.name() in ("pd_op.data", "pd_op.feed")]):
            if op.id() != (front := self.program.global_block().front()).id():
                op.move_before(front)
        ops = after.handles[-1].get_parent_block().ops
        following = ops[[op.id() for op in ops].index(after.handles[-1].id()) + 1]
        source = next(iter(call.inputs.values())).handle
        # The new op took over every use of the source, its own included.
        self._insert(call, following).operand(0).set_source(source)

    def insert_gradient(
        self, call: Call, upstream: Value, gradients: Sequence[Value | None], before: Node
    ) -> None:
        op = next(iter(call.outputs.values())).handle.get_defining_op()
        inputs, outputs = ([[v] for v in values] for values in (op.operands_source(), op.results()))
        with self._inserting_before(before.handles[-1]):
            wanted = [[False]] * len(inputs)
            upstreams = [[upstream.handle]] * len(outputs)  # only the first output's is read
            results = core.call_vjp(op, inputs, outputs, upstreams, wanted)
        self._take_over(gradients, [result for (result,) in results])

    def detached_except(
        self, inputs: Sequence[Value], trained: Container[int], before: Node
    ) -> list[Value]:
        """The inputs for a call that makes gradients only at the indices in ``trained``.

        The op fills the others with placeholders, which Paddle would take for real gradients.
        """
        with self._inserting_before(before.handles[-1]):
            return [
                x if index in trained else dataclasses.replace(x, handle=x.handle.detach())
                for index, x in enumerate(inputs)
            ]

    def as_vector(self, value: Value, before: Node) -> Value:
        with self._inserting_before(before.handles[-1]):
            return Value((1,), value.dtype, paddle.reshape(value.handle, [1]))

    def declare_written(self, values: Sequence[Value], before: Node) -> None:
        with self._inserting_before(before.handles[0]):
            for value in values:
                paddle._C_ops.scale_(value.handle, 1.0, 0.0, True)

    def _take_over(self, values: Sequence[Value | None], results: Sequence[Any]) -> None:
        for new in results:  # set on only some of an op's results, it leaves nulls that crash
            new.persistable = False
        for value, new in zip(values, results):
            if value is not None:
                old, value.handle = value.handle, new
                new.stop_gradient, new.persistable = old.stop_gradient, old.persistable
                old.replace_all_uses_with(new)
                self._successors[old.hash()] = new

    def remove(self, nodes: Sequence[Node], has_other_owners: bool) -> None:
        if has_other_owners and self._successors:
            for handle in _live_handles():
                if handle.hash() in self._successors:
                    handle.value_assign(self._successors[handle.hash()])
        for op in reversed([op for node in nodes for op in node.handles]):
            op.get_parent_block().remove_op(op)


def _name_of(op: Any, node: Node) -> str:
    """PIR's values have no names. An op has the path of its layer, and perhaps a parameter."""
    path = op.str_attr("struct_name").strip("/") if op.has_attr("struct_name") else ""
    sources = (x.handle.get_defining_op() for x in node.inputs if isinstance(x, Value))
    weights = (
        s.str_attr("parameter_name")
        for s in sources
        if s and s.name() == "builtin.parameter" and s.result(0).persistable
    )
    return "/".join(filter(None, (path, next(weights, node.type))))


def _attributes(op: Any) -> dict[str, Any]:
    try:
        return {key: value for key, value in op.attrs().items() if key not in _BOOKKEEPING}
    except NotImplementedError:  # Python has no form for one of them
        return dict.fromkeys(op.get_attr_names())


def _only_packs_an_operand(op: Any) -> bool:
    return bool(op.name() == "builtin.combine" and op.result(0).has_one_use())


def _live_handles() -> list[Any]:
    """Every PIR Value that Python code can still reach.

    A Value is a raw pointer into the op that made it, and an op can change neither its type nor the
    owner of its results. So a caller's Values survive a replaced op only if each is found.
    """
    holders = gc.get_objects()
    for top in sys._current_frames().values():
        holders += [list(frame.f_locals.values()) for frame, _ in traceback.walk_stack(top)]
    handles = []
    while holders:
        held = gc.get_referents(*holders)
        handles += [item for item in held if type(item) is paddle.pir.Value]
        # The collector lists neither a Value nor a dict or tuple that holds only such objects.
        holders = [item for item in held if type(item) in (dict, tuple) and not gc.is_tracked(item)]
    return handles
