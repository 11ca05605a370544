"""Moves work ahead of an upsampling, to where there are fewer pixels or no copy is needed."""

from __future__ import annotations

import dataclasses
import math
from typing import Any

import numpy as np

from ..._paddle import Array
from ..nodes import Exactness, IrNode, concat, make, tensor
from .facts import Facts
from .folding import FUNCTIONS, sized_by

_POINTWISE: dict[str, Any] = {
    "strides": [1, 1],
    "dilations": [1, 1],
    "pads": [0] * 4,
    "same": False,
    "groups": 1,
}
# Resizing a channel takes about as long as multiplying it by half this many.
_LEAST_INPUTS = 48
# The merged filters are mostly zeros, which cost nothing only while they fill spare lanes.
_MOST_MERGED_PHASES = 16


def products_before_resizes(node: IrNode, _: Facts) -> IrNode | None:
    """A 1x1 convolution commutes with a resize, also of one part of a concat, as in a neck."""
    if not _is_pointwise(node):
        return None
    x, (weight, bias) = node.inputs[0], (each.payload for each in node.inputs[1:])
    parts = x.inputs if x.op == "concat" and x.attributes["axis"] == 1 else [x]
    counts = [part.shape[1] if part.shape else -1 for part in parts]
    if min(counts) < 1 or sum(counts) != weight.shape[1]:
        return None
    worthwhile = (i for i, part in enumerate(parts) if counts[i] >= _LEAST_INPUTS and _grows(part))
    if (index := next(worthwhile, None)) is None:
        return None

    resize, others = parts[index], parts[:index] + parts[index + 1 :]
    own = slice(sum(counts[:index]), sum(counts[: index + 1]))
    small = _pointwise(resize.inputs[0], weight[:, own], np.zeros_like(bias) if others else bias)
    small.name = node.name
    grown = dataclasses.replace(resize, inputs=[small, *resize.inputs[1:]], shape=None)
    if not others:
        return grown
    joined = tensor(concat(others, 1)) if len(others) > 1 else others[0]
    joined.shape = joined.shape or (-1, sum(counts) - counts[index], -1, -1)
    rest = _pointwise(joined, np.delete(weight, own, 1), bias)
    rest.name = node.name
    return make("add", sized_by(x, grown, len(bias)), rest)


def _is_pointwise(node: IrNode) -> bool:
    return (
        node.op == "conv"
        and node.exactness == Exactness.ANY
        and node.inputs[1].payload.shape[2:] == (1, 1)
        and all(node.attributes[name] == _POINTWISE[name] for name in ("strides", "pads", "groups"))
    )


def _pointwise(x: IrNode, weight: Array, bias: Array) -> IrNode:
    return make("conv", x, weight.reshape(len(bias), -1, 1, 1), bias, **_POINTWISE)


def _grows(node: IrNode) -> bool:
    """Whether it is a resize that is known to double the pixels, at least."""
    if node.op not in ("resize_nearest", "resize_bilinear"):
        return False
    if all(scales := node.attributes["scales"]):
        return bool(math.prod(scales) >= 2)
    before, after = ((each.shape or (-1,) * 4)[2:] for each in (node.inputs[0], node))
    return min(*before, *after) > 0 and math.prod(after) >= 2 * math.prod(before)


def stacked_transposes(node: IrNode, facts: Facts) -> IrNode | None:
    """Two transposed convolutions end a text detector. The first's phases can stay channels."""
    if not _only_spreads(node):
        return None
    function = node.inputs[0]
    if function.op not in FUNCTIONS or not _only_spreads(first := function.inputs[0]):
        return None
    inner, outer = first.inputs[1].payload, node.inputs[1].payload
    (inputs, middle, down, across), (_, outputs, high, wide) = inner.shape, outer.shape
    strides = [down * high, across * wide]
    if math.prod(strides) * outputs > _MOST_MERGED_PHASES or len(outer) != middle:
        return None
    if not (facts.is_read_once(function) and facts.is_read_once(first)):
        return None

    by_phase = inner.transpose(2, 3, 1, 0).reshape(-1, inputs)
    phases = _pointwise(first.inputs[0], by_phase, np.tile(first.inputs[2].payload, down * across))
    phases.name = first.name
    merged = np.zeros((down, across, middle, outputs, down, high, across, wide), "float32")
    for i, j in np.ndindex(down, across):
        merged[i, j, :, :, i, :, j] = outer
    return make(
        "conv_transpose",
        dataclasses.replace(function, inputs=[phases], shape=None),
        merged.reshape(-1, outputs, *strides),
        node.inputs[2],
        **{**node.attributes, "strides": strides},
    )


def _only_spreads(node: IrNode) -> bool:
    """Whether it is a transposed convolution in which each pixel makes a block of its own."""
    if node.op != "conv_transpose" or node.exactness != Exactness.ANY:
        return False
    given = node.attributes
    is_plain = given["groups"] == 1 and not any([*given["pads"], *given["output_pads"]])
    filters = list(node.inputs[1].payload.shape[2:])
    return is_plain and [given["strides"], given["dilations"]] == [filters, [1, 1]]
