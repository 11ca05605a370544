"""Passes that move biases, norms and activations into the layers beside them."""

from __future__ import annotations

import dataclasses

from ...inference.passes import algebra, patterns
from ...inference.passes.facts import Facts
from ...inference.passes.simplify import simplify
from ...inference.terms import Term, make, reshape, tensor
from .terms import FUNCTIONS, as_function, function_of, is_absent, result


def _biases(term: Term, facts: Facts) -> Term | None:
    if term.op != "add" or (layer := term.inputs[0]).op != "layer" or not facts.is_read_once(layer):
        return None
    x, norm, weight, own = layer.inputs
    bias = term.inputs[1]
    assert weight.shape
    outputs = weight.shape[weight.ndim == 2]
    shapes = [(outputs,)] if weight.ndim == 2 else [(outputs, 1, 1), (1, outputs, 1, 1)]
    if not is_absent(own) or bias.shape not in shapes:
        return None
    return dataclasses.replace(layer, inputs=[x, norm, weight, tensor(reshape(bias, [outputs]))])


def _activated_norms(term: Term, facts: Facts) -> Term | None:
    if term.op not in FUNCTIONS or (norm := term.inputs[0]).op != "normalise":
        return None
    if norm.attributes or not facts.is_read_once(norm):
        return None
    return make("normalise", *norm.inputs, **as_function(term))


def _prologues(term: Term, facts: Facts) -> Term | None:
    """The layer then makes its input as it loads it, in both passes, and nothing stores that."""
    if term.op != "layer" or not is_absent(term.inputs[1]) or function_of(term):
        return None
    x = term.inputs[0]
    if not facts.is_read_once(x):
        return None
    if x.op == "normalise" and term.inputs[2].ndim == 4:
        inputs, function = x.inputs, x.attributes
    elif x.op in FUNCTIONS:
        inputs, function = [*x.inputs, term.inputs[1]], as_function(x)
    else:
        return None
    return dataclasses.replace(
        term, inputs=[*inputs, *term.inputs[2:]], attributes={**term.attributes, **function}
    )


def _moments(term: Term, _: Facts) -> Term | None:
    if term.op != "moments" or (layer := term.inputs[0]).op != "layer" or layer.inputs[2].ndim != 4:
        return None
    layer.attributes = {**layer.attributes, "moments": 1}
    return result(layer, 1, 2)


_ROUNDS = (
    (algebra.plain_arithmetic, algebra.merged_affines, algebra.merged_repeats),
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


def fused(outputs: list[Term]) -> list[Term]:
    return simplify(outputs, _ROUNDS)
