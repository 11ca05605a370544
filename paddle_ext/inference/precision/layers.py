"""A layer of weights, as the matrix product that it runs as."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Sequence

import numpy as np

from ..._ir.nodes import Exactness, IrNode, in_order
from ..._native import c_api
from ..._paddle import Array

_LEAST_SHARE = 1 / 32  # a smaller channel counts as this share of the usual size
_WIDEST_SPREAD = 3000


class Product:
    def __init__(self, node: IrNode) -> None:
        self.node, weight = node, node.inputs[1].payload
        self.axis = node.ndim - 1 if node.op == "linear" else 1
        self.groups: int = node.attributes.get("groups", 1)
        # [groups, inputs, taps, outputs]
        if node.op == "linear":
            self.weights = weight[None, :, None]
        elif node.op == "conv":
            self.weights = weight.reshape(
                self.groups, -1, weight.shape[1], weight[0, 0].size
            ).transpose(0, 2, 3, 1)
        else:  # each phase of its stride makes outputs of its own
            self.weights = weight.reshape(self.groups, -1, 1, weight[0].size)

    @functools.cached_property
    def key(self) -> bytes:
        """The same in every trace of one model."""
        return hashlib.sha256(np.ascontiguousarray(self.node.inputs[1].payload).data).digest()

    def reason_to_stay_float(self) -> str | None:
        _, inputs, taps, outputs = self.weights.shape
        if inputs == 1 and self.groups > 1:
            return "it is depthwise"
        if not c_api.library().paddle_ext_gains_from_integers(inputs * taps, outputs):
            return "it is too thin to gain"
        if self.node.exactness == Exactness.FLOAT32:
            return "a later comparison, cast, divisor, root or log could magnify its rounding"
        if _unmoved(self.node.inputs[0]).op in ("softmax", "exp"):
            return "its inputs are exponentials, most of which would round to zero"
        if not np.isfinite(self.weights).all():
            return "a weight is not finite"
        # Raw features, such as a timestamp among ratios, can lie too far apart to balance.
        if self.node.inputs[0].op == "input":
            sizes = self.weight_sizes(floor=0)
            if np.median(sizes) > _WIDEST_SPREAD * sizes.min():
                return "its inputs seem to differ widely in size"
        return None

    def weight_sizes(self, floor: float = _LEAST_SHARE**2) -> Array:
        """The RMS weight of each input channel, after scaling each output's weights to length 1."""
        squares = np.einsum("gitc,gitc->gic", self.weights, self.weights, dtype="float64")
        shares = squares / np.maximum(squares.sum(1, keepdims=True), 1e-60)
        return _floored(np.sqrt(shares.mean(2).ravel()), floor)

    def gains(self, input_sizes: Array | None = None) -> Array:
        """Moves scale between each channel and its weights, until they lose alike to rounding."""
        inputs = 1 if input_sizes is None else _floored(input_sizes, _LEAST_SHARE)
        gains: Array = np.sqrt(self.weight_sizes() / inputs)
        return np.asarray(gains / gains.max(), "float32")


def _unmoved(node: IrNode) -> IrNode:
    while node.op in ("reshape", "transpose", "slice"):
        node = node.inputs[0]
    return node


def _floored(sizes: Array, share: float) -> Array:
    """Raises each size to at least ``share`` of the usual one, which ignores all-zero channels."""
    usual = np.quantile(sizes[sizes > 0], 0.75) if sizes.any() else 0
    return np.asarray(np.maximum(sizes, max(share * usual, 1e-6 * sizes.max(), 1e-30)))


def products_in(outputs: Sequence[IrNode]) -> list[Product]:
    layers = ("conv", "conv_transpose", "linear")
    return [Product(node) for node in in_order(outputs) if node.op in layers]
