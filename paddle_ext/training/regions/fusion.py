"""Passes that move biases, norms and activations into the layers beside them."""

from __future__ import annotations

import dataclasses
import functools

from ..._ir.nodes import IrNode, in_order, make, reshape, tensor
from ..._ir.passes import algebra, attention, patterns
from ..._ir.passes.facts import Facts
from ..._ir.passes.simplify import simplify
from .builders import FUNCTIONS, absent, as_function, function_of, is_absent, result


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


def _attention(trained: set[IrNode], node: IrNode, facts: Facts) -> IrNode | None:
    """Not if a mask needs a gradient, which would be as large as the scores."""
    if node.op != "matmul":
        return None
    (weights, values), mask = node.inputs, None
    if weights.op == "multiply" and weights.inputs[1].op == "dropout_mask":
        if not facts.is_read_once(weights):
            return None
        weights, mask = weights.inputs
    scores = attention.scores_under(weights, facts)
    if not scores or not trained.isdisjoint(in_order(scores.masks, _differentiable_inputs)):
        return None
    gain = 1
    if mask:  # in place, since it is among the effects
        mask.op, gain = "dropout_bits", mask.attributes.pop("gain")
    node = scores.attention("attend", values, mask or absent(), gain=gain)
    node.further_results = ("float32",)
    return node


def _differentiable_inputs(node: IrNode) -> list[IrNode]:
    return [] if node.op == "detach" else [x for x in node.inputs if x.dtype == "float32"]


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
)
_LAST_ROUND = (_moments, algebra.squeezes_as_reshapes)


def fused(outputs: list[IrNode], trained: set[IrNode]) -> list[IrNode]:
    """``trained`` holds the inputs that have gradients."""
    return simplify(outputs, (*_ROUNDS, (functools.partial(_attention, trained),), _LAST_ROUND))
