"""Writes a result into an existing variable, so that later readers and their gradients see it."""

from __future__ import annotations

import paddle

from .modes import in_dygraph, in_legacy_graph, in_to_static
from .side_effects import forbid_folding
from .tensors import Tensor, is_graph_value

_FROM_OUTSIDE = "comes from outside its converted function, branch or loop"


def write_into(target: Tensor, result: Tensor, is_input: bool) -> Tensor:
    """Has a tensor that the caller declared receive a result, and returns what now holds it."""
    if in_legacy_graph():
        return _write_by_name(target, result, is_input)
    if target.persistable:
        _refuse_gradient(result, "is persistable")
    elif is_input:  # a gradient, or the caller, may still read it
        return result
    elif in_dygraph():
        target.stop_gradient = True  # its earlier values get no gradient
        if not result.stop_gradient:
            paddle.assign(result, target)
            return result
    elif _is_in_current_block(target, result):
        declaration = target.get_defining_op()
        if declaration.name() != "pd_op.data":
            target.value_assign(result)
            return target
        if not in_to_static():
            if not target.use_empty():
                return result  # ops already read it as a feed, so it must stay one
            target.value_assign(result)
            declaration.get_parent_block().remove_op(declaration)  # or it would have to be fed
            return target
        _refuse_gradient(result, _FROM_OUTSIDE)
    else:
        _refuse_gradient(result, _FROM_OUTSIDE)
    with paddle.no_grad():
        paddle.assign(result, target)
    return result


def _write_by_name(target: Tensor, result: Tensor, is_input: bool) -> Tensor:
    """The legacy IR's gradients, and its predictor, go wrong on a name that is written twice."""
    if target.op is None or target.persistable:
        if is_input:
            _refuse_gradient(result, "is also in x, whose values the gradient needs")
    elif target.block is result.block:
        earlier = target.block.create_var(
            shape=target.shape, dtype=target.dtype, stop_gradient=target.stop_gradient
        )
        for op in (op for block in target.block.program.blocks for op in block.ops):
            op._rename_input(target.name, earlier.name)
            op._rename_output(target.name, earlier.name)
    else:
        _refuse_gradient(result, _FROM_OUTSIDE)
        forbid_folding(target)  # or one run's write would stay for the next
    result.op._rename_output(result.name, target.name)
    target.op, target.stop_gradient = result.op, result.stop_gradient
    return target


def _is_in_current_block(target: Tensor, result: Tensor) -> bool:
    source = target.get_defining_op() if is_graph_value(target) else None
    block = result.get_defining_op().get_parent_block()
    return source is not None and bool(source.get_parent_block() == block)


def _refuse_gradient(result: Tensor, reason: str) -> None:
    if not result.stop_gradient:
        raise ValueError(
            f"py_func: no gradient can pass through a variable given as out that {reason}; give "
            "an InputSpec as out, and use the returned tensor."
        )
