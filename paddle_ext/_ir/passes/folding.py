"""Folds scales, biases, pads, crops and parallel branches into the layer beside them.

A layer that only the folded node reads is changed in place, and then stands for that node.
"""

from __future__ import annotations

import dataclasses
import math
from typing import Any

import numpy as np

from ..._native.checks import INT32_MAX
from ..._paddle import Array
from ..nodes import IrNode, extents, make, reshape, tensor
from .facts import Facts

_LAYERS = ("conv", "conv_transpose", "linear", "layer_norm")
FUNCTIONS = (
    "affine",
    "clamp",
    "hardsigmoid",
    "hardswish",
    "leaky_relu",
    "sigmoid",
    "swish",
    "gelu",
    "gelu_tanh",
)


def _has_constant(node: IrNode) -> bool:
    return (
        node.op in ("add", "multiply")
        and node.inputs[1].op == "constant"
        and node.inputs[1].ndim <= node.inputs[0].ndim
    )


def through_transposes(node: IrNode, facts: Facts) -> IrNode | None:
    """Moves an elementwise op next to the layer that makes its input."""
    if not (node.op in FUNCTIONS or _has_constant(node)):
        return None
    moved = node.inputs[0]
    if moved.op != "transpose" or not facts.is_read_once(moved):
        return None
    back = np.argsort(moved.attributes["order"])
    constants = [
        x.payload.reshape([1] * (moved.ndim - x.ndim) + list(x.payload.shape)).transpose(back)
        for x in node.inputs[1:]
    ]
    result = make(node.op, *moved.inputs, *constants, **node.attributes)
    result.name = node.name
    return make("transpose", result, **moved.attributes)


def through_batch_splits(node: IrNode, facts: Facts) -> IrNode | None:
    """The same across a reshape that only splits the first axis, as follows a 3-D convolution."""
    if not (node.op in FUNCTIONS or _has_constant(node)):
        return None
    split = node.inputs[0]
    if split.op != "reshape" or not facts.is_read_once(split):
        return None
    x, *sizes = split.inputs
    kept = [(n.op, n.inputs, n.attributes) for n in sizes[2:]]
    if x.ndim < 2 or kept != [("extent", [x], {"axis": axis}) for axis in range(1, x.ndim)]:
        return None
    constants = [each.payload for each in node.inputs[1:]]
    if any(math.prod(array.shape[: 1 - x.ndim]) != 1 for array in constants):
        return None
    inner = [array.reshape(array.shape[1 - x.ndim :]) for array in constants]
    result = make(node.op, x, *inner, **node.attributes)
    result.name = node.name
    return tensor(reshape(result, [*sizes[:2], *extents(result)[1:]]))


def _scale_and_shift(node: IrNode, axis: int) -> tuple[Any, Any] | None:
    """The node as input * scale + shift, if those vary only along ``axis``, from the end."""
    if node.op == "affine":
        return node.attributes["scale"], node.attributes["shift"]
    if not _has_constant(node):
        return None
    array = node.inputs[1].payload
    if array.size != (array.shape[axis] if array.ndim >= -axis else 1):
        return None
    return (1, array.ravel()) if node.op == "add" else (array.ravel(), 0)


def into_weights(node: IrNode, facts: Facts) -> IrNode | None:
    if (
        not node.inputs
        or (layer := node.inputs[0]).op not in _LAYERS
        or not facts.is_read_once(layer)
    ):
        return None
    found = _scale_and_shift(node, -3 if layer.op.startswith("conv") else -1)
    if found is None or not all(np.isfinite(part).all() for part in found):
        return None
    x, weight, bias = layer.inputs[0], layer.inputs[1].payload, layer.inputs[2].payload
    if any(np.size(part) not in (1, len(bias)) for part in found):
        return None
    scale, shift = (np.broadcast_to(np.float32(part), len(bias)) for part in found)
    if layer.op == "conv":
        gains = scale.reshape(-1, 1, 1, 1)
    elif layer.op == "conv_transpose":  # its weight is [inputs, outputs of a group, ...]
        groups = layer.attributes["groups"]
        gains = np.repeat(scale.reshape(groups, -1, 1, 1), len(weight) // groups, 0)
    else:
        gains = scale
    layer.inputs = [
        x,
        tensor(weight * gains) if (scale != 1).any() else layer.inputs[1],
        tensor(bias * scale + shift),
    ]
    return layer


def _with_pads(layer: IrNode, x: IrNode, pads: list[int]) -> IrNode:
    attributes = {**layer.attributes, "pads": pads}
    return dataclasses.replace(
        layer, inputs=[x, *layer.inputs[1:]], attributes=attributes, shape=None
    )


def pads(node: IrNode, _: Facts) -> IrNode | None:
    if node.op not in ("conv", "max_pool") or (pad := node.inputs[0]).op != "pad":
        return None
    if pad.attributes["value"] != 0 or len(pad.inputs) > 1 or any(pad.attributes["pads"][:4]):
        return None
    total = np.add(node.attributes["pads"], pad.attributes["pads"][4:]).tolist()
    if node.attributes["same"] or max(total) > 1024:
        return None
    if node.op == "max_pool" and not _ignores_zeros(node, pad.inputs[0], total):
        return None
    return _with_pads(node, pad.inputs[0], total)


def _ignores_zeros(pool: IrNode, x: IrNode, pads: list[int]) -> bool:
    """Whether each window holds a pixel of x, and none of those is negative."""
    given = pool.attributes
    overhangs = given["ceil"] and max(given["strides"]) > 1
    is_positive = x.op == "clamp" and min(x.attributes["low"], x.attributes["high"]) >= 0
    return is_positive and not overhangs and max(pads) < min(given["window"])


def strided_concats(node: IrNode, facts: Facts) -> IrNode | None:
    """A strided convolution of a concat is a sum over its parts, which need not all exist at once.

    In HGNet's stem, the concat would be the largest tensor of the network.
    """
    if node.op != "conv" or (joined := node.inputs[0]).op != "concat":
        return None
    weight, bias = (x.payload for x in node.inputs[1:])
    counts = [part.shape[1] if part.shape else -1 for part in joined.inputs]
    if joined.attributes["axis"] != 1 or not facts.is_read_once(joined) or len(counts) != 2:
        return None
    if min(node.attributes["strides"]) == 1 or min(counts) < 16 or sum(counts) != weight.shape[1]:
        return None
    first, second = joined.inputs
    terms = (
        (sized_by(joined, first, counts[0]), weight[:, : counts[0]], np.zeros_like(bias)),
        (second, weight[:, counts[0] :], bias),
    )
    parts = [dataclasses.replace(node, inputs=list(map(tensor, each))) for each in terms]
    return make("add", *parts)


def sized_by(joined: IrNode, part: IrNode, channels: int) -> IrNode:
    """The part, reshaped by a concat that only runs for its shape: a sum would take wrong sizes."""
    batch, _, *pixels = extents(joined)
    return tensor(reshape(part, [batch, channels, *pixels]))


def crops(node: IrNode, facts: Facts) -> IrNode | None:
    """Dropping a convolution's first rows or columns, as EfficientNet does, is padding it less."""
    if node.op != "slice" or (conv := node.inputs[0]).op != "conv" or not facts.is_read_once(conv):
        return None
    begin, end = (bound.attributes.get("value", -1) for bound in node.inputs[1:])
    along = node.attributes["axis"] - 2
    if along < 0 or node.attributes["step"] != 1 or conv.attributes["same"] or end != INT32_MAX:
        return None
    fewer = list(conv.attributes["pads"])
    fewer[2 * along] -= begin * conv.attributes["strides"][along]
    return _with_pads(conv, conv.inputs[0], fewer) if begin >= 0 and min(fewer) >= 0 else None


def parallel_branches(node: IrNode, facts: Facts) -> IrNode | None:
    """A sum of convolutions of one input, and of its batch norm, is one convolution."""
    if node.op != "add":
        return None
    for conv, other in (node.inputs, node.inputs[::-1]):
        if (
            conv.op != "conv"
            or conv is other
            or not facts.is_read_once(conv)
            or not _is_centred(conv)
        ):
            continue
        if branch := _as_filters(other, conv):
            weight, bias = (x.payload for x in conv.inputs[1:])
            rows, columns = (np.subtract(weight.shape[2:], branch[0].shape[2:]) // 2).tolist()
            if min(rows, columns) >= 0:
                grown = np.pad(branch[0], [(0, 0), (0, 0), (rows, rows), (columns, columns)])
                conv.inputs = [conv.inputs[0], tensor(weight + grown), tensor(bias + branch[1])]
                conv.exactness = max(conv.exactness, other.exactness)
                return conv
    return None


def _is_centred(conv: IrNode) -> bool:
    height, width = conv.inputs[1].payload.shape[2:]
    pads = [(height - 1) / 2] * 2 + [(width - 1) / 2] * 2
    return [conv.attributes[name] for name in ("dilations", "pads", "same")] == [
        [1, 1],
        pads,
        False,
    ]


def _as_filters(branch: IrNode, conv: IrNode) -> tuple[Array, Array] | None:
    """A branch's weight and bias, if it can be added to ``conv``'s."""
    x, (outputs, inputs, _, _) = conv.inputs[0], conv.inputs[1].payload.shape
    strides, groups = conv.attributes["strides"], conv.attributes["groups"]
    if branch.op == "conv" and branch.inputs[0] is x:
        weight, bias = (part.payload for part in branch.inputs[1:])
        own = (branch.attributes["strides"], branch.attributes["groups"], len(bias))
        is_alike = own == (strides, groups, outputs)
        return (weight, bias) if is_alike and _is_centred(branch) else None
    scale, shift = np.ones(outputs), np.zeros(outputs)
    while branch is not x:
        found = _scale_and_shift(branch, -3)
        if found is None or any(np.size(part) not in (1, outputs) for part in found):
            return None
        branch, scale, shift = branch.inputs[0], scale * found[0], shift + scale * found[1]
    if strides != [1, 1] or inputs * groups != outputs:
        return None
    weight = np.zeros((outputs, inputs, 1, 1))
    weight[np.arange(outputs), np.arange(outputs) % inputs, 0, 0] = scale
    return weight, shift
