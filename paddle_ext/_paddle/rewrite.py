"""Replaces ops inside a built static Program, under either IR."""

from __future__ import annotations

import contextlib
import gc
import sys
import traceback
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import paddle
from paddle.base import core

from .custom_ops import with_uniform_gradients
from .tensors import Tensor


def pir_ops(block: Any) -> Iterator[Any]:
    """The ops of a block and of the blocks nested in it."""
    for op in block.ops:
        yield op
        for nested in op.blocks():
            yield from pir_ops(nested)


@contextlib.contextmanager
def inserting_before(program: Any, op: Any) -> Iterator[None]:
    """Has new ops go into a PIR program just before ``op``, whatever mode Paddle is in."""
    with paddle.pir_utils.IrGuard(), paddle.pir.core.program_guard(program):
        paddle.pir.set_insertion_point(op)
        yield


def append_gradient_of(result: Tensor, upstream: Tensor) -> list[Tensor]:
    """Adds the grad op of the PIR op that made ``result``, and returns its inputs' gradients."""
    op = result.get_defining_op()
    inputs = [[value] for value in op.operands_source()]
    gradients = core.call_vjp(op, inputs, [[result]], [[upstream]], [[False]] * len(inputs))
    return [gradient for (gradient,) in gradients]


def replace_pir_ops(replacements: Sequence[tuple[Any, Sequence[Tensor]]]) -> None:
    """Removes each op, and points every use of its results at the values paired with it."""
    successors = {}
    for op, values in replacements:
        for old, new in zip(op.results(), values):
            if old.initialized():
                new.stop_gradient = old.stop_gradient
                new.persistable = old.persistable
                old.replace_all_uses_with(new)
                successors[old.hash()] = new
    if successors:
        # The caller's own variables, such as its fetch list, hold raw pointers to the old results.
        for handle in _live_handles():
            if handle.hash() in successors:
                handle.value_assign(successors[handle.hash()])
    for op, _ in replacements:
        op.get_parent_block().remove_op(op)


def _live_handles() -> list[Tensor]:
    """Every PIR Value that Python code can still reach."""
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


def copy_frozen_inputs(op: Any, names: Sequence[str]) -> list[str]:
    """Prepares the inputs of a legacy op for a custom grad op, and returns their new names."""
    block = op.block

    def insert_op(**description: Any) -> None:
        block._insert_op(block.ops.index(op), **description)

    variables = [block._var_recursive(name) for name in names]
    return [variable.name for variable in with_uniform_gradients(block, variables, insert_op)]


def unread_variable(op: Any, like: str) -> list[str]:
    """A slot for a gradient that nobody wants: a legacy custom op must write all of its outputs."""
    model = op.block._var_recursive(like)
    return [op.block.create_var(shape=model.shape, dtype=model.dtype).name]


def retype_legacy_op(
    op: Any,
    op_type: str,
    inputs: Mapping[str, list[str]],
    outputs: Mapping[str, list[str]],
    attributes: Mapping[str, Any],
) -> None:
    """Turns a legacy op into another that reads and writes variables of the same names."""
    desc = op.desc
    for slot in desc.input_names():
        desc.remove_input(slot)
    for slot in desc.output_names():
        desc.remove_output(slot)
    for name in desc.attr_names():
        if not name.startswith("op_"):  # op_role and its kin belong to the program
            desc.remove_attr(name)
    desc.set_type(op_type)
    for slot, names in inputs.items():
        desc.set_input(slot, names)
    for slot, names in outputs.items():
        desc.set_output(slot, names)
    for name, value in attributes.items():
        (desc._set_bool_attr if isinstance(value, bool) else desc._set_attr)(name, value)
