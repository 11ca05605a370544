"""Keeps Paddle from taking an op that has side effects for a pure function of its inputs.

A custom op cannot declare them. An export would prune it when no output needs it, and the
predictor would run it once, while loading, when its inputs are constants.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from unittest import mock

import paddle
from paddle.base import framework

from .modes import HAS_PIR
from .tensors import EagerTensor, Tensor

# Takes an op's type, and a function that gives its attributes.
OpTest = Callable[[str, Callable[[str], Any]], bool]

_LOST_WRITE = (
    "py_func: a saved model would lose the write to a variable that is persistable, an argument, "
    "or from outside its branch or loop; give an InputSpec as out, and use the returned tensor."
)
_LOST_BRANCH = (
    "py_func: the predictor would drop a call with out=None in a branch or loop whose results are "
    "unused; make the call outside it, and test the condition in the function."
)


def could_be_folded(pir_values: Sequence[Tensor], unfoldable_prefix: str) -> bool:
    """Whether they all come from parameters and constants, as far as can be seen."""
    pending, seen = [x for x in pir_values if not isinstance(x, EagerTensor)], set()
    while pending:
        op = pending.pop().get_defining_op()
        if op is None or op.id() in seen:
            continue
        if op.name() == "pd_op.data" or _type_of(op).startswith(unfoldable_prefix):
            return False
        seen.add(op.id())
        pending += op.operands_source()
    return True


def unfoldable_value() -> Tensor:
    """PIR never folds a random op. With a seed of its own, it leaves the user's generator alone."""
    return paddle.uniform([1], "float32", seed=1)


def forbid_folding(legacy_result: Tensor) -> None:
    """Gives its op an extra input that is no constant. Folding sees that, and the op ignores it."""
    if legacy_result.block.idx != 0:  # it does not look into branches or loops
        return
    never_written = legacy_result.block.create_var(shape=[1], dtype="float32", stop_gradient=True)
    legacy_result.op.desc.set_input("Unfoldable", [never_written.name])


@functools.cache
def keep_in_exports(has_no_outputs: OpTest, prefix: str) -> None:
    """Patches pruning to keep those ops, unless they need an input that the model will not have."""
    _keep_in_legacy_exports(has_no_outputs)
    if HAS_PIR:
        _keep_in_pir_exports(has_no_outputs, prefix)


def _keep_in_legacy_exports(is_wanted: OpTest) -> None:
    prune = framework.Program._prune_with_input

    def wanted_in(op: Any) -> list[Any]:
        """Blocks are pruned too, so each op on the way to a wanted one must be a target."""
        if not op.has_attr("sub_block"):
            return [op] if is_wanted(op.type, op.attr) else []
        block = op.block.program.block(op._block_attr_id("sub_block"))
        found = [wanted for inner in block.ops for wanted in wanted_in(inner)]
        return [op, *found] if found else []

    @functools.wraps(prune)
    def prune_keeping_effects(self: Any, feeded_var_names: Any, targets: Any) -> Any:
        fed = set(feeded_var_names if isinstance(feeded_var_names, list) else [feeded_var_names])
        targets, block = list(targets) if isinstance(targets, list) else [targets], self.block(0)
        absent = {name for name, variable in block.vars.items() if variable.is_data} - fed
        for op in block.ops:
            if absent & set(op.input_arg_names) or op._is_backward_op() or op._is_optimize_op():
                absent |= set(op.output_arg_names) - fed
            else:
                targets += wanted_in(op)
        return prune(self, feeded_var_names, targets)

    framework.Program._prune_with_input = prune_keeping_effects


def _keep_in_pir_exports(is_wanted: OpTest, prefix: str) -> None:
    from paddle.autograd.backward_utils import ValueSet
    from paddle.static import pir_io

    prune, normalize = pir_io.pir_prune_with_input, pir_io.normalize_pir_program
    outputs_of = pir_io.get_real_op_outputs

    def is_write(op: Any) -> bool:
        source = op.name() == "pd_op.assign_out_" and op.operand_source(0).get_defining_op()
        return bool(source) and _type_of(source).startswith(prefix)

    def holds_one(outer: Any) -> bool:
        return any(
            is_write(op) or is_wanted(_type_of(op), lambda name: op.attrs()[name])  # noqa: B023
            for op in _with_inner_ops(outer)
        )

    @functools.wraps(prune)
    def prune_keeping_effects(program: Any, feed_vars: Any, target_vars: Any) -> None:
        fed, absent, kept = ValueSet(feed_vars), ValueSet(), set()
        for op in program.global_block().ops:
            inputs = pir_io.get_real_op_inputs(op)
            if op.name() == "pd_op.data" or any(value in absent for value in inputs):
                absent.update([value for value in op.results() if value not in fed])
            elif holds_one(op):
                kept.add(op.id())

        # Not as further targets, since an `if` may have no result to name it by.
        def pretended_outputs(op: Any) -> Any:
            return list(target_vars) if op.id() in kept else outputs_of(op)

        with mock.patch.object(pir_io, "get_real_op_outputs", pretended_outputs):
            prune(program, feed_vars, target_vars)

    @functools.wraps(normalize)
    def normalize_refusing_lost_effects(*arguments: Any, **options: Any) -> Any:
        """The predictor spares an unused custom op, but not an unused op of Paddle's."""
        program = normalize(*arguments, **options)
        for op in (op for outer in program.global_block().ops for op in _with_inner_ops(outer)):
            if is_write(op):
                raise ValueError(_LOST_WRITE)
            if list(op.blocks()) and all(y.use_empty() for y in op.results()) and holds_one(op):
                raise ValueError(_LOST_BRANCH)
        return program

    pir_io.pir_prune_with_input = prune_keeping_effects
    pir_io.normalize_pir_program = normalize_refusing_lost_effects


def _type_of(pir_op: Any) -> str:
    return str(pir_op.name()).removeprefix("custom_op.")


def _with_inner_ops(pir_op: Any) -> Iterator[Any]:
    yield pir_op
    for block in pir_op.blocks():
        for inner in block.ops:
            yield from _with_inner_ops(inner)
