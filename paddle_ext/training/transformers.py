"""What accelerate makes of a transformer's layers in dygraph. Pickles name this module."""

from __future__ import annotations

from typing import Any

from paddle import jit, nn

from .._paddle import Tensor
from .._paddle.layers import layer_norm_epsilon
from .._paddle.tracing import runs_eagerly
from . import ops, traced
from .regions import eager


class LayerNorm(nn.LayerNorm):
    on_apply = staticmethod(traced.enrol)

    def forward(self, input: Tensor) -> Tensor:
        y = _normalise(self, input) if runs_eagerly() else None
        return nn.LayerNorm.forward(self, input) if y is None else y


@jit.not_to_static
def _normalise(layer: nn.LayerNorm, x: Tensor) -> Tensor | None:
    epsilon = layer_norm_epsilon(layer)
    if (
        epsilon is None
        or not ops.take(x, layer.weight, layer.bias)
        or x.shape[-1:] != layer.weight.shape
    ):
        return None
    return eager.layer_norm(x, layer.weight, layer.bias, epsilon=epsilon)


class MultiHeadAttention(nn.MultiHeadAttention):
    def forward(
        self,
        query: Tensor,
        key: Tensor = None,
        value: Tensor = None,
        attn_mask: Tensor = None,
        cache: Any = None,
    ) -> Any:
        y = (
            _attend(self, query, key, value, attn_mask)
            if runs_eagerly() and cache is None
            else None
        )
        return (
            nn.MultiHeadAttention.forward(self, query, key, value, attn_mask, cache)
            if y is None
            else y
        )


@jit.not_to_static
def _attend(
    layer: nn.MultiHeadAttention, query: Tensor, key: Tensor, value: Tensor, mask: Tensor
) -> Tensor | None:
    key, value = (query if x is None else x for x in (key, value))
    masks, rate = [] if mask is None else [mask], float(layer.dropout or 0) * layer.training
    if layer.need_weights or rate >= 1 or not ops.take(query, key, value, *masks):
        return None
    if {query.ndim, key.ndim, value.ndim} != {3} or any(each.ndim > 4 for each in masks):
        return None
    projected = layer.q_proj(query), layer.k_proj(key), layer.v_proj(value)
    options = {"heads": layer.num_heads, "scale": layer.head_dim**-0.5, "rate": rate}
    return layer.out_proj(eager.attention(*projected, *masks, **options))
