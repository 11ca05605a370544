"""Reads and edits a program of the legacy IR."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from paddle.base import core, framework

from .custom_ops import with_uniform_gradients
from .graph import Call, Graph, Node, Value
from .legacy_ops import INERT_ATTRIBUTES, SPELLINGS, Spelling
from .tensors import dtype_name

_TYPES = core.VarDesc.VarType
DENSE = getattr(_TYPES, "DENSE_TENSOR", None) or _TYPES.LOD_TENSOR
_NESTED = (core.AttrType.BLOCK, core.AttrType.BLOCKS)


class LegacyGraph(Graph):
    frees_values = False

    def __init__(self, program: Any) -> None:
        super().__init__(program)
        self._inputs_of: dict[Value, list[str]] = {}
        self._added_parameters = set[str]()
        self.blocks = [_BlockReader(block).nodes for block in program.blocks]

    def bodies_of(self, node: Node) -> list[list[Node]]:
        op = node.handles[0] if node.type in ("legacy.while", "legacy.conditional_block") else None
        if not op or (op.type != "while" and not op.attr("is_scalar_condition")):
            return []
        return [self.blocks[op._block_attr_id("sub_block")]]

    def add_parameter(self, name: str, size: int) -> Value:
        variable = self.program.global_block().desc.var(name.encode())
        variable.set_type(DENSE)
        variable.set_shape([size])
        variable.set_dtype(_TYPES.FP32)
        variable.set_persistable(True)
        self._added_parameters.add(name)
        return Value((size,), "float32", name)

    def insert(self, call: Call, before: Node) -> None:
        neighbour = before.handles[0]
        block, names = neighbour.block, [value.handle for value in call.inputs.values()]

        def copy(source: Any, target: Any) -> None:
            _insert_op(neighbour, "assign", {"X": source.name}, {"Out": target.name}, {})

        if core.has_grad_op_maker(call.type):
            variables = [block._var_recursive(name) for name in names]
            names = [variable.name for variable in with_uniform_gradients(block, variables, copy)]
        _capture(block, [name for name in names if name in self._added_parameters])
        self._inputs_of.update(dict.fromkeys(call.outputs.values(), names))
        outputs = {slot: value.handle for slot, value in call.outputs.items()}
        _insert_op(neighbour, call.type, dict(zip(call.inputs, names)), outputs, call.attributes)

    def interpose(self, call: Call, after: Node) -> None:
        maker, (name, *feeds) = after.handles[0], [x.handle for x in call.inputs.values()]
        block, outputs = maker.block, dict.fromkeys(call.outputs, name)
        source = _variable_like(block._var_recursive(name), block)
        maker.desc._rename_output(name, source)
        inputs = dict(zip(call.inputs, [source, *feeds]))
        _insert_op(maker, call.type, inputs, outputs, call.attributes, follows=True)
        _capture(block, feeds)
        self.program.desc.flush()

    def insert_gradient(
        self, call: Call, upstream: Value, gradients: Sequence[Value | None], before: Node
    ) -> None:
        block = before.handles[0].block
        ((result_slot, result),) = call.outputs.items()
        inputs = dict(zip(call.inputs, self._inputs_of[result]))
        # A legacy custom op must write all of its outputs, wanted or not.
        outputs = {
            f"{slot}@GRAD": value.handle
            if value
            else _variable_like(block._var_recursive(name), block)
            for (slot, name), value in zip(inputs.items(), gradients)
        }
        inputs[f"{result_slot}@GRAD"] = upstream.handle
        _insert_op(before.handles[0], f"{call.type}_grad", inputs, outputs, call.attributes)

    def remove(self, nodes: Sequence[Node], has_other_owners: bool) -> None:
        doomed = {op for node in nodes for op in node.handles}
        for block in self.program.blocks:
            for index in reversed([i for i, op in enumerate(block.ops) if op in doomed]):
                block._remove_op(index, sync=False)
        self.program.desc.flush()


def _capture(block: Any, names: Sequence[str]) -> None:
    """Adds variables to the inputs of the ops around a block, or Paddle may free or skip them."""
    while block.idx > 0:
        inner, block = block.idx, block.program.block(block.parent_idx)
        for op in block.ops:
            if op.has_attr("sub_block") and op._block_attr_id("sub_block") == inner:
                slot = "X" if op.type == "while" else "Input"
                op.desc.set_input(slot, list(dict.fromkeys([*op.input(slot), *names])))


def _variable_like(model: Any, block: Any) -> str:
    """Makes a variable, and names it: Paddle's own next name may be taken in a loaded program."""
    taken = {name for each in block.program.blocks for name in each.vars}
    names = (f"paddle_ext_variable_{index}" for index in itertools.count())
    name = next(name for name in names if name not in taken)
    return str(block.create_var(name=name, shape=model.shape, dtype=model.dtype).name)


def _insert_op(
    neighbour: Any,
    op_type: str,
    inputs: Mapping[str, str],
    outputs: Mapping[str, str],
    attributes: Mapping[str, Any],
    follows: bool = False,
) -> None:
    """Edits the OpDesc, since ``Block._insert_op`` knows no grad ops and infers shapes anew."""
    block = neighbour.block
    index = block.ops.index(neighbour) + follows
    desc = block.desc._insert_op(index)
    desc.set_type(op_type)
    for slot, name in inputs.items():
        desc.set_input(slot, [name])
    for slot, name in outputs.items():
        desc.set_output(slot, [name])
    for name, value in attributes.items():
        (desc._set_bool_attr if isinstance(value, bool) else desc._set_attr)(name, value)
    for name in ("op_role", "op_role_var", "op_device"):  # these belong to the program
        if neighbour.desc.has_attr(name) and neighbour.desc.attr(name) != []:
            desc._set_attr(name, neighbour.desc.attr(name))
    with framework._dygraph_guard(None):
        block.ops.insert(index, framework.Operator(block, desc))
    for name in outputs.values():
        block._var_recursive(name).op = block.ops[index]


class _BlockReader:
    def __init__(self, block: Any) -> None:
        self._block = block
        self._current: dict[str, Value] = {}
        self.nodes: list[Node] = []
        for op in block.ops:
            spelling = SPELLINGS.get(op.type)
            node = spelling and not _marks_an_output(op) and self._respelt(op, spelling)
            self.nodes.append(node or self._as_it_is(op))
        if block.idx > 0:  # what it writes for the blocks around it is read when it ends
            written = [
                y for node in self.nodes if node.type != "parameter" for y in node.outputs if y
            ]
            outer = {
                name for other in block.program.blocks if other is not block for name in other.vars
            }
            self.nodes.append(Node("yield", [y for y in written if y.handle in outer], [], {}, []))

    def _new_value(self, name: str) -> Value:
        variable = self._block.desc.find_var_recursive(name.encode())
        is_dense = variable is not None and variable.type() == DENSE
        shape, dtype = (
            (tuple(variable.shape()), dtype_name(variable.dtype())) if is_dense else (None, "")
        )
        self._current[name] = Value(shape, dtype, name)
        return self._current[name]

    def _read(self, name: str) -> Value:
        if name not in self._current:
            value = self._new_value(name)
            variable = self._block.desc.find_var_recursive(name.encode())
            if value.shape is not None and variable.persistable():
                self.nodes.append(Node("parameter", [], [value], {"parameter_name": name}, []))
        return self._current[name]

    def _write(self, node: Node, names: Sequence[str | None]) -> Node:
        node.overwrites += [self._current[name] for name in names if name in self._current]
        node.outputs = [self._new_value(name) if name else None for name in names]
        node.name = next(filter(None, names), "")
        return node

    def _as_it_is(self, op: Any) -> Node:
        inputs = [self._read(name) for name in op.input_arg_names]
        kind = op.type if op.type in ("feed", "fetch") else f"legacy.{op.type}"
        node = Node("fetch" if _marks_an_output(op) else kind, inputs, [], {}, [op])
        if any(op.desc.attr_type(name) in _NESTED for name in op.desc.attr_names()):
            inner = [inner for block in self._block.program.blocks[1:] for inner in block.ops]
            read, written = (
                {n for o in inner for n in getattr(o, kind)}
                for kind in ("input_arg_names", "output_arg_names")
            )
            node.captured = [
                self._read(name)
                for name in sorted(read | written)
                if name in self._current
                or (self._block.has_var(name) and self._block.var(name).persistable)
            ]
            node.overwrites = [value for value in node.captured if value.handle in written]
        return self._write(node, op.output_arg_names)

    def _respelt(self, op: Any, spelling: Spelling) -> Node | None:
        """None if the op has an input that PIR's form of it lacks."""
        slots = {slot: op.input(slot) for slot in op.input_names if op.input(slot)}
        words = [word.split("|") for word in spelling.inputs.split()]
        has_tensor_attributes = set(op.desc.attr_names(True)) != set(op.desc.attr_names())
        if has_tensor_attributes or not slots.keys() <= {s.lstrip("*") for w in words for s in w}:
            return None
        renamed = dict(pair.split(":") for pair in spelling.renamed.split())
        attributes = {
            renamed.get(name, name): op.desc.attr(name)
            for name in op.desc.attr_names()
            if _has_meaning(op, name)
        }

        def operand(sources: Sequence[str]) -> Any:
            literals = [attributes.pop(source) for source in sources if source in attributes]
            for source in sources:
                if values := [self._read(name) for name in slots.get(source.lstrip("*"), ())]:
                    return values if source.startswith("*") else values[0]
            return literals[0] if literals else None

        node = Node(spelling.type, [operand(sources) for sources in words], [], attributes, [op])
        names: list[str | None] = []
        for slot in spelling.outputs.split():
            names += op.output(slot.lstrip("*")) or [None]
        # Statistics that a batch norm leaves alone are listed among its outputs all the same.
        listed = {*names, *(op.input_arg_names if attributes.get("is_test") else ())}
        return self._write(node, names + [n for n in op.output_arg_names if n not in listed])


def _marks_an_output(op: Any) -> bool:
    """``paddle.jit.load`` finds a model's outputs by these ops."""
    return bool(op.type == "scale" and op.output("Out")[0].startswith("save_infer_model/scale_"))


def _has_meaning(op: Any, name: str) -> bool:
    if name in ("score_threshold", "nms_threshold"):
        return True
    if (
        name in INERT_ATTRIBUTES
        or name.startswith(("op_", "Scale_"))
        or name.endswith("_threshold")
    ):
        return False
    if name == "bit_length":
        return "quantize" in op.type
    if name == "is_test":
        return op.type in ("batch_norm", "dropout", "rnn") or op.type.startswith(
            ("fake_quant", "moving_")
        )
    return bool(op.desc.attr(name)) if name.startswith(("fuse_", "fused_")) else True
