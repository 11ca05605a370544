"""Marks each product of a region with its precision."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._ir.nodes import Exactness, IrNode, in_order, tensor
from ..._native import checks
from ..._paddle import Array
from .layers import Product, products_in

PRECISIONS = ("float32", "int16", "int8")

# An input channel whose weights are this much smaller than the median probably has large values.
# Without samples, there is no other sign of that.
_SUSPECT_SPREAD = 30


class Outcome(NamedTuple):
    """What became of one layer."""

    name: str
    precision: str
    reason: str | None  # why it is wider than was asked


class Calibrated(NamedTuple):
    statistics: Array  # each input channel's gain, and its mean in steps of int8
    reason_for_int16: str | None


def check_request(op: str, precision: Any, samples: Any) -> None:
    checks.choice(op, "precision", precision, PRECISIONS)
    if precision == "int8" and samples is None:
        raise ValueError(
            f"{op}: int8 needs samples, a few real inputs; give them, or use int16, which needs "
            "none."
        )
    if precision != "int8" and samples is not None:
        raise ValueError(f"{op}: only int8 takes samples, got precision {precision!r}.")


@dataclasses.dataclass(frozen=True)
class Choice:
    precision: str = "float32"
    layers: Mapping[bytes, Calibrated] = dataclasses.field(default_factory=dict)  # by Product.key

    def __call__(self, outputs: Sequence[IrNode]) -> list[Outcome]:
        if self.precision == "float32":
            return []
        for node in in_order(outputs):
            # Never int8, which needs a constant weight to balance the input's channels against.
            if node.op in ("matmul", "attention") and node.exactness < Exactness.FLOAT32:
                node.attributes = {**node.attributes, "precision": "int16"}
        return [
            Outcome(product.node.name, *self._mark(product)) for product in products_in(outputs)
        ]

    def _mark(self, product: Product) -> tuple[str, str | None]:
        if reason := product.reason_to_stay_float():
            return "float32", reason
        node, known = product.node, self.layers.get(product.key) if self.layers else None
        if known:
            statistics, reason = known
            node.inputs = [*node.inputs, tensor(statistics)]
        else:
            reason = "no sample reached it" if self.precision == "int8" else None
            sizes = product.weight_sizes()
            if np.median(sizes) > _SUSPECT_SPREAD * sizes.min():
                node.inputs = [*node.inputs, tensor(np.stack([product.gains(), 0 * sizes]))]
        precision = "int16" if reason else self.precision
        node.attributes = {**node.attributes, "precision": precision}
        return precision, reason
