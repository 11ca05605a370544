"""Rewrites the depthwise convolutions of a static Program."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Optional

from .._native.library import load_ops
from .._paddle import rewrite
from .functional import WITHOUT_BIAS, convolve
from .options import ConvOptions, as_stock_computes

# For each convolution, its name and the reason it was left, or None if it was swapped.
Outcomes = list[tuple[str, Optional[str]]]

_STOCK_OPS = ("conv2d", "depthwise_conv2d")
_BOTH_GRADIENTS = 0b11


def _reason_to_leave(weight_shape: Sequence[int], attributes: Mapping[str, Any]) -> str | None:
    if weight_shape[1] != 1:
        return "not depthwise"
    if any(value for key, value in attributes.items() if key.startswith("fuse_")):
        return "fused with another op"
    return None


def _options(attributes: Mapping[str, Any]) -> ConvOptions:
    return as_stock_computes(
        attributes["strides"],
        attributes["paddings"],
        attributes.get("padding_algorithm", "EXPLICIT"),
        attributes["dilations"],
        attributes.get("data_format", "NCHW"),
    )


def swap_in_pir_program(program: Any) -> Outcomes:
    stock = [f"pd_op.{name}" for name in _STOCK_OPS]
    ops = list(rewrite.pir_ops(program.global_block()))
    gradients = [op for op in ops if op.name() in [f"{name}_grad" for name in stock]]
    replacements, outcomes = [], []
    for index, op in enumerate(op for op in ops if op.name() in stock):
        x, weight = op.operands_source()
        reason = _reason_to_leave(weight.shape, op.attrs())
        outcomes.append((f"{op.name()} #{index}", reason))
        if reason is not None:
            continue
        with rewrite.inserting_before(program, op):
            result = convolve(x, weight, None, _options(op.attrs()))
        replacements.append((op, [result]))
        for gradient in [other for other in gradients if _differentiates(other, op)]:
            gradients.remove(gradient)
            with rewrite.inserting_before(program, gradient):
                values = rewrite.append_gradient_of(result, gradient.operand_source(2))
            replacements.append((gradient, values))
    rewrite.replace_pir_ops(replacements)
    return outcomes


def _differentiates(gradient: Any, op: Any) -> bool:
    operands = zip(gradient.operands_source(), op.operands_source())
    return (
        all(a.is_same(b) for a, b in operands)
        and _options(gradient.attrs()) == _options(op.attrs())
        and gradient.get_parent_block() == op.get_parent_block()
    )


def swap_in_legacy_program(program: Any) -> Outcomes:
    """Variables keep their names, so each op is simply retyped."""
    load_ops()
    outcomes = []
    for block in program.blocks:
        for op in list(block.ops):
            if op.type.removesuffix("_grad") not in _STOCK_OPS:
                continue
            weight = block._var_recursive(op.input("Filter")[0])
            attributes = {name: op.desc.attr(name) for name in op.desc.attr_names()}
            reason = _reason_to_leave(weight.shape, attributes)
            is_forward = op.type in _STOCK_OPS
            if reason is None:
                _retype(op, is_forward, _options(attributes))
            if is_forward:
                outcomes.append((f"the convolution by {weight.name}", reason))
    program.desc.flush()
    return outcomes


def _retype(op: Any, is_forward: bool, options: ConvOptions) -> None:
    names = op.input("Input") + op.input("Filter")
    if is_forward:
        names = rewrite.copy_frozen_inputs(op, names)
    inputs = {"X": names[:1], "Weight": names[1:]}
    if is_forward:
        outputs = {"Out": op.output("Output")}
    else:
        inputs["Out@GRAD"] = op.input("Output@GRAD")
        outputs = {
            "X@GRAD": op.output("Input@GRAD") or rewrite.unread_variable(op, names[0]),
            "Weight@GRAD": op.output("Filter@GRAD") or rewrite.unread_variable(op, names[1]),
        }
    rewrite.retype_legacy_op(
        op,
        WITHOUT_BIAS.type if is_forward else f"{WITHOUT_BIAS.type}_grad",
        inputs,
        outputs,
        dict(zip(WITHOUT_BIAS.attributes, options.attributes(_BOTH_GRADIENTS))),
    )
