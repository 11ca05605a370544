"""Small regions that run in dygraph, each in the place of a few of Paddle's ops."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from ..._ir.cutting import input_node
from ..._ir.nodes import (
    IrNode,
    Known,
    affine,
    combine,
    extents,
    make,
    reshape,
    tensor,
    transpose,
)
from ..._ir.ops.products import matmul
from ..._native.op import Op
from ..._paddle import Tensor
from .. import ops
from .definition import define
from .rules import dropped


def _region(build: Callable[..., Any]) -> Callable[..., Tensor]:
    """Turns a function of IR nodes into one of tensors. Its other arguments go by keyword."""

    @functools.lru_cache(maxsize=256)
    def defined(inputs: Sequence[tuple[int, bool]], **options: Any) -> tuple[Op, dict[str, Any]]:
        sources = [(input_node(ndim), is_trained) for ndim, is_trained in inputs]
        return define(sources, [(tensor(build(*(x for x, _ in sources), **options)), True)])

    @functools.wraps(build)
    def run(*tensors: Tensor, **options: Any) -> Tensor:
        op, attributes = defined(tuple((x.ndim, ops.is_recorded(x)) for x in tensors), **options)
        return ops.run(op, list(tensors), attributes)[0]

    return run


@_region
def gelu(x: IrNode) -> Known:
    return make("gelu", x)


@_region
def layer_norm(x: IrNode, scale: IrNode, bias: IrNode, *, epsilon: float) -> Known:
    return make("layer_norm", x, scale, bias, epsilon=epsilon)


@_region
def attention(
    query: Any, key: Any, value: Any, *masks: IrNode, heads: int, scale: float, rate: float
) -> Known:
    """Each of the three is [batch, length, width], and so is the result."""

    def by_head(x: IrNode) -> Any:
        return transpose(reshape(x, [*extents(x)[:2], heads, -1]), [0, 2, 1, 3])

    scores = matmul(by_head(affine(query, scale)), by_head(key), transpose_y=True)
    for mask in masks:
        scores = combine("add", scores, mask)
    weights = dropped(make("softmax", scores), rate=rate)
    return reshape(transpose(matmul(weights, by_head(value)), [0, 2, 1, 3]), [0, 0, -1])
