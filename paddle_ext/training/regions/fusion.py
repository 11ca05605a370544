"""Passes that move biases, norms and activations into the layers beside them."""

from __future__ import annotations

import dataclasses

from ..._ir.nodes import IrNode, make, reshape, tensor
from ..._ir.passes import algebra, patterns
from ..._ir.passes.facts import Facts
from ..._ir.passes.simplify import simplify
from .builders import FUNCTIONS, as_function, function_of, is_absent, result


def _biases(node: IrNode, facts: Facts) -> IrNode | None:
    if node.op != "add" or (layer := node.inputs[0]).op != "layer" or not facts.is_read_once(layer):
        return None
    x, norm, weight, own = layer.inputs
    bias = node.inputs[1]
    assert weight.shape
    outputs = weight.shape[weight.ndim == 2]
    shapes = [(outputs,)] if weight.ndim == 2 else [(outputs, 1, 1), (1, outputs, 1, 1)]
    if not is_absent(own) or bias.shape not in shapes:
        return None
    return dataclasses.replace(layer, inputs=[x, norm, weight, tensor(reshape(bias, [outputs]))])


def _activated_norms(node: IrNode, facts: Facts) -> IrNode | None:
    if node.op not in FUNCTIONS or (norm := node.inputs[0]).op != "normalise":
        return None
    if norm.attributes or not facts.is_read_once(norm):
        return None
    return make("normalise", *norm.inputs, **as_function(node))


def _prologues(node: IrNode, facts: Facts) -> IrNode | None:
    """Moves a norm or an activation into the next layer, so that its result is never stored."""
    if node.op != "layer" or not is_absent(node.inputs[1]) or function_of(node):
        return None
    x = node.inputs[0]
    if not facts.is_read_once(x):
        return None
    if x.op == "normalise" and node.inputs[2].ndim == 4:
        inputs, function = x.inputs, x.attributes
    elif x.op in FUNCTIONS:
        inputs, function = [*x.inputs, node.inputs[1]], as_function(x)
    else:
        return None
    return dataclasses.replace(
        node, inputs=[*inputs, *node.inputs[2:]], attributes={**node.attributes, **function}
    )


def _moments(node: IrNode, _: Facts) -> IrNode | None:
    if node.op != "moments" or (layer := node.inputs[0]).op != "layer" or layer.inputs[2].ndim != 4:
        return None
    layer.attributes = {**layer.attributes, "moments": 1}
    return result(layer, 1, 2)


def _plain_arithmetic(node: IrNode, facts: Facts) -> IrNode | None:
    """The maximum of x and a number is no clamp here: their gradients differ where the two tie."""
    return None if node.op in ("maximum", "minimum") else algebra.plain_arithmetic(node, facts)


_ROUNDS = (
    (_plain_arithmetic, algebra.merged_affines, algebra.merged_repeats),
    (
        patterns.gated_activations,
        patterns.gated_residuals,
        patterns.plain_pads,
        algebra.merged_affines,
    ),
    (_biases, _activated_norms),
    (_prologues,),
    (_moments, algebra.squeezes_as_reshapes),
)


def fused(outputs: list[IrNode]) -> list[IrNode]:
    return simplify(outputs, _ROUNDS)
