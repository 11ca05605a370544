"""The gradients of reductions, and of the ops that only move elements."""

from __future__ import annotations

import math
from collections.abc import Container
from typing import Any

import numpy as np

from ...._ir.nodes import (
    IrNode,
    cast,
    concat,
    expand,
    extents,
    make,
    reshape,
    size,
    take,
    transpose,
    typed,
)
from ...._ir.ops.logic import compare, where
from ...._paddle.ties import ties
from ..builders import zeros
from ..partials import OfSlice
from .table import ZERO, Partials, of_one, rule, summed_to


@of_one("max", "min")
def _extreme(x: IrNode, y: IrNode, dy: IrNode) -> Any:
    holds_it = compare("equal", x, y)
    if ties().max_shares:
        dy = make("divide", dy, make("sum", cast(holds_it, "float32"), **y.attributes))
    return where(holds_it, dy, ZERO)


of_one("expand")(lambda x, y, dy: summed_to(x, dy))
of_one("sum", "sum_to")(lambda x, y, dy: expand(dy, extents(x)))


@of_one("mean")
def _mean(x: IrNode, y: IrNode, dy: IrNode) -> Any:
    count = size(math.prod(extents(x)[axis] for axis in y.attributes["axes"]))
    return expand(make("divide", dy, typed("from_size", "float32", count)), extents(x))


of_one("reshape", "squeeze", "unsqueeze")(lambda x, y, dy: reshape(dy, extents(x)))
of_one("transpose")(lambda x, y, dy: transpose(dy, np.argsort(y.attributes["order"]).tolist()))


@of_one("slice")
def _slice(x: IrNode, y: IrNode, dy: IrNode) -> Any:
    axis, step = y.attributes["axis"], y.attributes["step"]
    if step == 1:
        return OfSlice(y, dy)
    shape, (begin, count) = (
        extents(x),
        (extents(each)[axis] for each in (take(x, axis, 0, y.inputs[1]), dy)),
    )

    def sized(*lengths: Any) -> list[Any]:
        return [*shape[:axis], *lengths, *shape[axis + 1 :]]

    spaced = concat([reshape(dy, sized(count, 1)), zeros(sized(count, step - 1))], axis + 1)
    parts = [
        zeros(sized(begin)),
        reshape(spaced, sized(count * step)),
        zeros(sized((shape[axis] - begin - count * step).at_least(0))),
    ]
    return take(concat(parts, axis), axis, 0, shape[axis])


@of_one("pad")
def _pad(x: IrNode, y: IrNode, dy: Any) -> Any:
    pads = y.attributes["pads"]
    for axis, (before, after) in enumerate(zip(pads[::2], pads[1::2])):
        if before or after:
            dy = take(dy, axis, before, before + extents(x)[axis])
    return dy


@rule("concat")
def _concat(y: IrNode, dy: IrNode, _: Container[IrNode]) -> Partials:
    axis, begin = y.attributes["axis"], 0
    for part in y.inputs:
        end = begin + extents(part)[axis]
        yield part, take(dy, axis, begin, end)
        begin = end
