"""The gradients of products, norms, pools and resizes, most of which have kernels of their own."""

from __future__ import annotations

from collections.abc import Container
from typing import Any

from ...._ir.nodes import IrNode, make, reshape, take
from ...._ir.ops.products import matmul
from ..builders import (
    absent,
    function_of,
    geometry_of,
    is_absent,
    layer,
    layer_grad,
    result,
    several,
)
from ..partials import ThroughNorm
from .table import Partials, of_one, rule, summed_to


def _row(matrix: IrNode, index: int) -> Any:
    return reshape(take(matrix, 0, index, index + 1), [-1])


def _before_norm(z: IrNode, coefficients: IrNode, du: IrNode, dnorm: IrNode) -> Partials:
    if is_absent(coefficients):
        yield z, du
        return
    _, scale, bias, *_ = coefficients.inputs
    yield from [
        (z, ThroughNorm(du, z, coefficients, dnorm)),
        (bias, _row(dnorm, 0)),
        (scale, _row(dnorm, 1)),
    ]


@rule("layer")
def _layer(z: IrNode, dz: IrNode | ThroughNorm, wanted: Container[IrNode]) -> Partials:
    x, norm, weight, bias = z.inputs
    du, dnorm, dweight, dbias = layer_grad(
        x,
        norm,
        weight,
        *([dz] if isinstance(dz, IrNode) else dz),
        **geometry_of(z),
        **function_of(z),
        uses_batch=not isinstance(dz, IrNode) and dz.uses_batch,
        wants=[x in wanted or norm in wanted, weight in wanted, bias in wanted],
    )
    yield from [*_before_norm(x, norm, du, dnorm), (weight, dweight), (bias, dbias)]


@rule("layer_grad")
def _transposed_convolution(y: IrNode, dy: IrNode, _: Container[IrNode]) -> Partials:
    weight, x = y.inputs[2:4]
    yield x, layer(dy, weight, **geometry_of(y))
    yield weight, layer_grad(dy, absent(), weight, x, wants=[0, 1, 0], **geometry_of(y))[2]


@rule("normalise")
def _normalise(a: IrNode, da: IrNode, _: Container[IrNode]) -> Partials:
    yield from _before_norm(
        *a.inputs, *several("normalise_grad", [4, 2], *a.inputs, da, **a.attributes)
    )


@rule("layer_norm")
def _layer_norm(y: IrNode, dy: IrNode, _: Container[IrNode]) -> Partials:
    x, scale, bias = y.inputs
    dx, dnorm = several("layer_norm_grad", [x.ndim, 2], x, dy, scale, **y.attributes)
    yield from [(x, dx), (bias, _row(dnorm, 0)), (scale, _row(dnorm, 1))]


@rule("matmul")
def _matmul(y: IrNode, dy: IrNode, _: Container[IrNode]) -> Partials:
    a, b = y.inputs
    yield a, summed_to(a, matmul(dy, b, transpose_y=True))
    yield b, summed_to(b, matmul(a, dy, transpose_x=True))


@rule("attend")
def _attend(y: IrNode, dy: IrNode, _: Container[IrNode]) -> Partials:
    operands, masks = y.inputs[:4], y.inputs[4:]
    given = *operands, y, result(y, 1, y.ndim), dy, *masks
    for x, dx in zip(operands, several("attend_grad", [y.ndim] * 3, *given, **y.attributes)):
        yield x, summed_to(x, dx)


@of_one(
    "average_pool",
    "max_pool",
    "adaptive_average_pool",
    "adaptive_max_pool",
    "resize_nearest",
    "resize_bilinear",
)
def _sampling(x: IrNode, y: IrNode, dy: IrNode) -> IrNode:
    return make(f"{y.op}_grad", *y.inputs, dy, **y.attributes)


@rule("grid_sample")
def _grid_sample(y: IrNode, dy: IrNode, _: Container[IrNode]) -> Partials:
    aligns = y.attributes["align_corners"]
    yield from zip(
        y.inputs, several("grid_sample_grad", [4, 4], *y.inputs, dy, align_corners=aligns)
    )
