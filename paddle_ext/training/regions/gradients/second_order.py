"""The gradients of gradients. Dygraph's ops need them wherever Paddle has second derivatives."""

from __future__ import annotations

import math
from collections.abc import Container

from ...._ir.nodes import IrNode, affine, expand, extents, make
from ...._ir.ops.images import by_channel
from ...._ir.ops.operands import need
from ..builders import function_of, geometry_of, is_absent, layer, layer_grad, several
from .table import Partials, row_sums, rule, times


@rule(
    "average_pool_grad", "adaptive_average_pool_grad", "resize_nearest_grad", "resize_bilinear_grad"
)
def _linear_sampling_grad(dx: IrNode, seed: IrNode, _: Container[IrNode]) -> Partials:
    _x, *sizes, dy = dx.inputs
    yield dy, make(dx.op.removesuffix("_grad"), seed, *sizes, **dx.attributes)


@rule("softmax_grad")
def _softmax_grad(dx: IrNode, seed: IrNode, _: Container[IrNode]) -> Partials:
    y, dy = dx.inputs
    centred = make("subtract", dy, row_sums(times(y, dy)))
    yield y, make("subtract", times(seed, centred), times(dy, row_sums(times(y, seed))))
    yield dy, make("softmax_grad", y, seed)


@rule("normalise_grad")
def _activation_grad(dx: IrNode, seed: IrNode, _: Container[IrNode]) -> Partials:
    x, norm, dy = dx.inputs
    function = dx.attributes["function"]
    need(is_absent(norm) and function in ("clamp", "leaky_relu", "gelu"), "it has no rule")
    yield dy, several("normalise_grad", [x.ndim, 2], x, norm, seed, **dx.attributes)[0]
    if function == "gelu":
        square = times(x, x)
        density = affine(make("exp", affine(square, -0.5)), 1 / math.sqrt(2 * math.pi))
        yield x, times(times(seed, dy), times(density, affine(square, -1, 2)))


@rule("result")
def _weight_grad(y: IrNode, seed: IrNode, _: Container[IrNode]) -> Partials:
    """A layer's weight gradient is linear in its x and in its dy, and its bias's in dy."""
    (source,), index = y.inputs, y.attributes["index"]
    need(source.op == "layer_grad" and index >= 2 and not function_of(source), "it has no rule")
    x, norm, weight, dy = source.inputs[:4]
    if index == 3:
        yield (
            dy,
            expand(by_channel(seed, dy.ndim, "NCHW" if weight.ndim == 4 else "NC"), extents(dy)),
        )
        return
    yield x, layer_grad(x, norm, seed, dy, wants=[1, 0, 0], **geometry_of(source))[0]
    yield dy, layer(x, seed, **geometry_of(source))
