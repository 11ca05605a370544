"""Layers that a model spells out itself: a ViT's attention, and ConvNeXt's norm of each pixel.

Such a layer is known by its parts, and its own ``forward`` is tried before ours takes its place.
Pickles name this module.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import types
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import paddle
from paddle import jit, nn

from .._paddle import Tensor
from .._paddle.layers import has_hooks
from .._paddle.tracing import runs_eagerly
from ..conv.functional import depthwise_conv2d
from . import ops
from .regions import eager

_PARTS = {"qkv": nn.Linear, "attn_drop": nn.Dropout, "proj": nn.Linear, "proj_drop": nn.Dropout}

Settings = tuple[tuple[str, Any], ...]


def override_for(layer: nn.Layer) -> type | None:
    if parts := {name: type(part) for name, part in layer.named_children()}:
        return Attention if parts == _PARTS and _takes_only_x(layer) else None
    ranks = {name: weight.ndim for name, weight in layer.named_parameters()}
    is_norm = ranks == {"weight": 1, "bias": 1} and _epsilon(layer) is not None
    return PixelNorm if is_norm and _takes_only_x(layer) else None


def _takes_only_x(layer: nn.Layer) -> bool:
    return list(inspect.signature(type(layer).forward).parameters)[1:] == ["x"]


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


@functools.lru_cache(maxsize=256)
def _is_attention(forward: Callable[..., Tensor], settings: Settings, width: int) -> bool:
    packed, x, gains = _random((2, 5, 3 * width), (2, 5, width), (2, 5, width))
    # Each part leaves a mark of its own, so one that is skipped or moved shows.
    parts = {
        "qkv": lambda x: packed + x.tile([1, 1, 3]),
        "attn_drop": lambda weights: weights * 2,
        "proj": lambda x: x * gains,
        "proj_drop": lambda x: x + 1,
    }

    def ours(layer: Any, x: Tensor) -> Tensor:
        options = {"heads": layer.num_heads, "scale": float(layer.scale), "rate": 0.0}
        return eager.self_attention(layer.qkv(x), **options) * 2 * gains + 1

    return _agree(ours, forward, {**dict(settings), **parts}, [x], 1e-4)


class PixelNorm:
    def forward(self: Any, x: Tensor) -> Tensor:
        y = _normalise(self, x) if runs_eagerly() else None
        return type(self).forward(self, x) if y is None else y


@jit.not_to_static
def _normalise(layer: Any, x: Tensor) -> Tensor | None:
    if not ops.take(x, layer.weight, layer.bias) or x.ndim != 4:
        return None
    if not layer.weight.shape == layer.bias.shape == x.shape[1:2]:
        return None
    is_norm = _is_pixel_norm(type(layer).forward, _settings(layer), x.shape[1], x.shape[3])
    return _pixel_norm(layer, x) if is_norm else None


def _pixel_norm(layer: Any, x: Tensor) -> Tensor:
    """A batch norm with a channel for each pixel, since a region has no second derivative."""
    batch, channels, height, width = x.shape
    pixels = batch * height * width
    neutral = [paddle.full([pixels], value, "float32").cpu() for value in (1, 0, 0, 1)]
    rows = x.transpose([0, 2, 3, 1]).reshape([1, pixels, channels, 1])
    attributes = ops.norm_attributes(0, _epsilon(layer), is_test=False, use_global_stats=False)
    y, *_ = ops.run(ops.NORM, [rows, *neutral], attributes)
    y = y.reshape([batch, height, width, channels]).transpose([0, 3, 1, 2])
    return depthwise_conv2d(y, layer.weight.reshape([channels, 1, 1, 1]), layer.bias)


def _epsilon(layer: Any) -> Any:
    return getattr(layer, "epsilon", getattr(layer, "eps", None))


@functools.lru_cache(maxsize=256)
def _is_pixel_norm(
    forward: Callable[..., Tensor], settings: Settings, channels: int, width: int
) -> bool:
    """At the real width, since some layers tell the layout from the last axis."""
    x, weight, bias = _random((2, channels, 2, width), (channels,), (channels,))
    state = {**dict(settings), "weight": weight, "bias": bias}
    # Epsilon shows only in faint pixels, and an unbiased variance only in the last digits.
    return all(
        _agree(_pixel_norm, forward, state, [x * size, weight, bias], 2e-5) for size in (1, 1e-3)
    )


def _settings(layer: nn.Layer) -> Settings:
    return tuple(
        (name, value)
        for name, value in vars(layer).items()
        if isinstance(value, (int, float, str, type(None)))
        and not name.startswith("_")
        and name != "training"
    )


def _random(*shapes: Sequence[int], seed: int = 0) -> list[Tensor]:
    rng = np.random.default_rng(seed)
    arrays = (rng.standard_normal(shape, "float32") for shape in shapes)
    return [paddle.to_tensor(array, place=paddle.CPUPlace()) for array in arrays]


def _agree(
    ours: Callable[..., Tensor],
    theirs: Callable[..., Tensor],
    state: dict[str, Any],
    sources: list[Tensor],
    tolerance: float,
) -> bool:
    """Runs both on the first source and a stand-in, where they fail if they need more state."""
    stand_in = types.SimpleNamespace(**state)
    for source in sources:
        source.stop_gradient = False

    def results(forward: Callable[..., Tensor]) -> list[Tensor]:
        y = forward(stand_in, sources[0])
        return [y, *paddle.grad(y, sources, _random(y.shape, seed=1))]

    with contextlib.suppress(Exception), paddle.set_grad_enabled(True):
        pairs = list(zip(results(ours), results(theirs)))
        return vars(stand_in) == state and all(
            a.shape == b.shape and (a - b).abs().max() < tolerance * a.abs().max() for a, b in pairs
        )
    return False
