"""Attention that a model spells out itself, as vision transformers do. Pickles name this module.

Such a layer is known by its parts, and its own ``forward`` is tried before ours takes its place.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import types
from collections.abc import Callable
from typing import Any

import numpy as np
import paddle
from paddle import jit, nn

from .._paddle import Tensor
from .._paddle.layers import has_hooks
from .._paddle.tracing import runs_eagerly
from . import ops
from .regions import eager

_PARTS = {"qkv": nn.Linear, "attn_drop": nn.Dropout, "proj": nn.Linear, "proj_drop": nn.Dropout}

Settings = tuple[tuple[str, Any], ...]


def looks_like_attention(layer: nn.Layer) -> bool:
    parts = {name: type(part) for name, part in layer.named_children()}
    return parts == _PARTS and list(inspect.signature(type(layer).forward).parameters)[1:] == ["x"]


class Attention:
    def forward(self: Any, x: Tensor) -> Tensor:
        y = _attend(self, x) if runs_eagerly() else None
        return type(self).forward(self, x) if y is None else y


@jit.not_to_static
def _attend(layer: Any, x: Tensor) -> Tensor | None:
    dropout = layer.attn_drop
    if not ops.take(x) or x.ndim != 3 or not _is_plain(dropout):
        return None
    if not _is_attention(type(layer).forward, _settings(layer), x.shape[2]):
        return None
    options = {"heads": layer.num_heads, "scale": float(layer.scale)}
    mixed = eager.self_attention(layer.qkv(x), **options, rate=float(dropout.p) * dropout.training)
    return layer.proj_drop(layer.proj(mixed))


def _is_plain(dropout: Any) -> bool:
    """People hook this layer to look at attention's weights."""
    return (
        type(dropout) is nn.Dropout
        and not has_hooks(dropout)
        and (dropout.axis, dropout.mode) == (None, "upscale_in_train")
        and isinstance(dropout.p, (int, float))
        and 0 <= dropout.p < 1
    )


def _settings(layer: nn.Layer) -> Settings:
    return tuple(
        (name, value)
        for name, value in vars(layer).items()
        if isinstance(value, (int, float, str, type(None)))
        and not name.startswith("_")
        and name != "training"
    )


@functools.lru_cache(maxsize=256)
def _is_attention(forward: Callable[..., Tensor], settings: Settings, width: int) -> bool:
    """Runs ``forward`` on a stand-in, where it fails if it needs more than these settings."""
    rng = np.random.default_rng(0)

    def random(*shape: int) -> Tensor:
        return paddle.to_tensor(rng.standard_normal(shape, "float32"), place=paddle.CPUPlace())

    packed = random(2, 5, 3 * width)
    x, gains, upstream = (random(2, 5, width) for _ in range(3))
    x.stop_gradient = False
    # Each part leaves a mark of its own, so one that is skipped or moved shows.
    stand_in = types.SimpleNamespace(
        **dict(settings),
        qkv=lambda x: packed + x.tile([1, 1, 3]),
        attn_drop=lambda weights: weights * 2,
        proj=lambda x: x * gains,
        proj_drop=lambda x: x + 1,
    )
    before = dict(vars(stand_in))
    with contextlib.suppress(Exception), paddle.set_grad_enabled(True):
        options = {"heads": stand_in.num_heads, "scale": float(stand_in.scale), "rate": 0.0}
        ours = eager.self_attention(stand_in.qkv(x), **options) * 2 * gains + 1
        theirs = forward(stand_in, x)
        pairs = [(ours, theirs), tuple(paddle.grad(y, x, upstream)[0] for y in (ours, theirs))]
        return vars(stand_in) == before and all(
            a.shape == b.shape and (a - b).abs().max() < 1e-4 * a.abs().max() for a, b in pairs
        )
    return False
