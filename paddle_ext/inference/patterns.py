"""Recognises the functions that exporters spell as several ops."""

from __future__ import annotations

import math

import numpy as np

from .terms import Term, along_last_axis, make


def _affine_of(term: Term) -> tuple[Term, float, float]:
    """The term as x * scale + shift."""
    return (
        (term.inputs[0], term.numbers[0], term.numbers[1]) if term.op == "affine" else (term, 1, 0)
    )


def _is_close(a: float, b: float) -> bool:
    return math.isclose(a, b, rel_tol=3e-7)


def gated_activations(term: Term, _: object) -> Term | None:
    """swish, hardswish and gelu are all x times a gate of x."""
    if term.op != "multiply":
        return None
    for factor, gate in (term.inputs, term.inputs[::-1]):
        x, scale, shift = _affine_of(factor)
        for source, gain in ((factor, 1.0), (x, scale))[: 1 + (shift == 0)]:
            if found := _gated(source, gate):
                return make("affine", found[0], numbers=[found[1] * gain, 0])
    return None


def _gated(x: Term, gate: Term) -> tuple[Term, float] | None:
    """x * gate, as an activation and a factor."""
    core, scale, shift = _affine_of(gate)
    if len(core.inputs) != 1:
        return None
    source, slope, offset = (x, 1, 0) if core.inputs[0] is x else _affine_of(core.inputs[0])
    if source is not x:
        return None
    if core.op == "erf" and scale == shift and offset == 0 and _is_close(slope, 0.5**0.5):
        return make("gelu", x), 2 * scale
    if shift != 0:
        return None
    if core.op == "sigmoid" and (slope, offset) == (1, 0):
        return make("swish", x), scale
    if core.op == "hardsigmoid" and (slope, offset) == (1, 0):
        return make("hardswish", x, numbers=core.numbers), scale
    if core.op == "clamp" and core.numbers[0] == 0 and 1e-6 < (high := core.numbers[1]) < 1e6:
        return make("hardswish", x, numbers=[slope / high, offset / high]), scale * high
    return None


def layer_norms(term: Term, _: object) -> Term | None:
    """(x - mean) / sqrt(variance + epsilon) along one axis, before it is scaled."""
    exponent = {"divide": 0.5, "multiply": -0.5}.get(term.op)
    if exponent is None or (root := term.inputs[1]).op != "power" or root.numbers[0] != exponent:
        return None
    variance, scale, epsilon = _affine_of(root.inputs[0])
    if (
        scale != 1
        or variance.op != "mean"
        or len(variance.numbers) != 1
        or variance.inputs[0].op != "multiply"
    ):
        return None
    deviations = [term.inputs[0], *variance.inputs[0].inputs]
    if any(d.op != "subtract" or d.inputs != deviations[0].inputs for d in deviations):
        return None
    x, mean = deviations[0].inputs
    if (mean.op, mean.inputs, mean.numbers) != ("mean", [x], variance.numbers):
        return None
    # One number stands for every column, until a scale or a bias is folded in.
    result: Term = along_last_axis(
        x, int(mean.numbers[0]), "layer_norm", np.ones(1), np.zeros(1), numbers=[epsilon]
    )
    return result


def gated_residuals(term: Term, _: object) -> Term | None:
    """x + x * gate, as in squeeze-excite with a shortcut, is one product."""
    if term.op != "add":
        return None
    for x, product in (term.inputs, term.inputs[::-1]):
        if product.op == "multiply" and x in product.inputs:
            gate = product.inputs[product.inputs[0] is x]
            if gate.op in ("sigmoid", "hardsigmoid"):
                return make("multiply", x, make("affine", gate, numbers=[1, 1]))
    return None


def plain_pads(term: Term, _: object) -> Term | None:
    """Paddle pads images as volumes of depth one."""
    if term.op != "squeeze" or (pad := term.inputs[0]).op != "pad":
        return None
    volume, at = pad.inputs[0], 1 + 2 * int(term.numbers[0])
    if (volume.op, volume.numbers) != ("unsqueeze", term.numbers) or any(pad.numbers[at : at + 2]):
        return None
    return make("pad", *volume.inputs, numbers=[*pad.numbers[:at], *pad.numbers[at + 2 :]])
