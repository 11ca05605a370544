"""Recognises the functions that exporters spell as several ops."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable

import numpy as np

from ..nodes import IrNode, affine, along_last_axis, make
from .facts import Facts


def _affine_of(node: IrNode) -> tuple[IrNode, float, float]:
    """The node as x * scale + shift."""
    return _peeled(node, lambda x: x.op != "affine")


def _as_function_of(x: IrNode, node: IrNode) -> tuple[float, float] | None:
    """The scale and shift that make ``node`` of x."""
    core, scale, shift = _peeled(node, lambda each: each is x or each.op != "affine")
    return (scale, shift) if core is x else None


def _peeled(node: IrNode, is_core: Callable[[IrNode], bool]) -> tuple[IrNode, float, float]:
    scale, shift = 1.0, 0.0
    while not is_core(node):
        shift += scale * node.attributes["shift"]
        scale *= node.attributes["scale"]
        node = node.inputs[0]
    return node, scale, shift


def gated_activations(node: IrNode, _: Facts) -> IrNode | None:
    """swish, hardswish and gelu are all x times a gate of x."""
    if node.op != "multiply":
        return None
    for factor, gate in (node.inputs, node.inputs[::-1]):
        sources = [(factor, 1.0)]
        if factor.op == "affine" and factor.attributes["shift"] == 0:
            sources.append((factor.inputs[0], factor.attributes["scale"]))
        for source, gain in sources:
            if found := _gated(source, gate):
                found[0].name = node.name
                return affine(found[0], found[1] * gain)
    return None


def _gated(x: IrNode, gate: IrNode) -> tuple[IrNode, float] | None:
    """x * gate, as an activation and a factor."""
    core, scale, shift = _affine_of(gate)
    if len(core.inputs) != 1 or not (line := _as_function_of(x, core.inputs[0])):
        return None
    slope, offset = line
    is_gelus = math.isclose(slope, 0.5**0.5, rel_tol=3e-7) and offset == 0
    if core.op == "erf" and scale == shift and is_gelus:
        return make("gelu", x), 2 * scale
    if shift != 0:
        return None
    if core.op == "sigmoid" and line == (1, 0):
        return make("swish", x), scale
    if core.op == "hardsigmoid" and line == (1, 0):
        return make("hardswish", x, **core.attributes), scale
    if core.op == "clamp" and core.attributes["low"] == 0:
        high = core.attributes["high"]
        # A far offset would cancel against x * slope, and lose x's digits.
        if 1e-6 < high < 1e6 and abs(offset) <= 4 * high:
            return make("hardswish", x, slope=slope / high, offset=offset / high), scale * high
    return None


def layer_norms(node: IrNode, _: Facts) -> IrNode | None:
    """(x - mean) / sqrt(variance + epsilon) along one axis, before it is scaled."""
    exponent = {"divide": 0.5, "multiply": -0.5}.get(node.op)
    if exponent is None or (root := node.inputs[1]).op != "power":
        return None
    variance, scale, epsilon = _affine_of(root.inputs[0])
    if (
        (root.attributes["exponent"], scale, variance.op) != (exponent, 1, "mean")
        or len(variance.attributes["axes"]) != 1
        or variance.inputs[0].op != "multiply"
    ):
        return None
    deviations = [node.inputs[0], *variance.inputs[0].inputs]
    if any(d.op != "subtract" or d.inputs != deviations[0].inputs for d in deviations):
        return None
    x, mean = deviations[0].inputs
    if (mean.op, mean.inputs, mean.attributes) != ("mean", [x], variance.attributes):
        return None
    (axis,) = mean.attributes["axes"]
    # If the axis's size varies, the scale and bias are single numbers, which broadcast.
    count = max(x.shape[axis] if x.shape else 1, 1)
    result: IrNode = along_last_axis(
        x, axis, "layer_norm", np.ones(count), np.zeros(count), epsilon=epsilon
    )
    return result


def gated_residuals(node: IrNode, _: Facts) -> IrNode | None:
    """x + x * gate, as in squeeze-excite with a shortcut, is one product."""
    if node.op != "add":
        return None
    for x, product in (node.inputs, node.inputs[::-1]):
        if product.op == "multiply" and x in product.inputs:
            gate = product.inputs[product.inputs[0] is x]
            if gate.op in ("sigmoid", "hardsigmoid"):
                return make("multiply", x, affine(gate, shift=1))
    return None


def plain_pads(node: IrNode, _: Facts) -> IrNode | None:
    """Paddle pads images as volumes of depth one."""
    if node.op != "squeeze" or (pad := node.inputs[0]).op not in ("pad", "pad_edges"):
        return None
    if len(pad.inputs) > 1:  # its pads are sizes
        return None
    volume, pads, at = pad.inputs[0], pad.attributes["pads"], 2 * node.attributes["axis"]
    if (volume.op, volume.attributes) != ("unsqueeze", node.attributes) or any(pads[at : at + 2]):
        return None
    attributes = {**pad.attributes, "pads": [*pads[:at], *pads[at + 2 :]]}
    return dataclasses.replace(
        pad, inputs=volume.inputs, attributes=attributes, ndim=node.ndim, shape=None
    )
