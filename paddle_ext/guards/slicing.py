"""Runs a batch as slices of rows, each with only the tokens that are to be kept."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import paddle
from paddle.distributed.fleet.utils import recompute

from .._paddle import Array, Tensor

_PER_TOKEN_IDS = ("input_ids", "token_type_ids", "position_ids", "task_type_ids")
_PER_TOKEN_VECTORS = ("inputs_embeds", "bbox")

# Its rows, and the [rows, length] columns that it takes from them.
Slice = tuple[Array, Array]


def plan(keep: Array, heads: int, budget: int, image_tokens: int) -> list[Slice]:
    """Groups rows of similar length. `keep` is [batch, length]."""
    lengths = keep.sum(1)
    order, slices = np.argsort(-lengths, kind="stable"), []
    while len(order):
        length = int(lengths[order[0]])
        rows = order[: max(budget // (heads * (length + image_tokens) ** 2), 1)]
        # Much shorter rows would be mostly padding.
        rows = rows[2 * lengths[rows] + image_tokens > length]
        # Shorter rows are filled up with tokens of their own that the mask hides.
        slices.append((rows, np.sort(np.argsort(~keep[rows], axis=1, kind="stable")[:, :length])))
        order = order[len(rows) :]
    return slices


def run(
    forward: Callable[..., Any],
    inputs: Mapping[str, Any],
    slices: list[Slice],
    shape: tuple[int, int],
    image_tokens: int,
) -> Any:
    """`inputs` must have position_ids. Tokens that no slice takes come back as zeros."""
    batch, length = shape
    outputs = [
        forward(**_take(inputs, shape, rows, rows[:, None] * length + columns))
        for rows, columns in slices
    ]

    # The encoder appends the image's tokens to each row of its output.
    width, image = length + image_tokens, np.arange(length, length + image_tokens)
    taken = np.concatenate(
        [
            (rows[:, None] * width + np.hstack([columns, np.tile(image, (len(rows), 1))])).ravel()
            for rows, columns in slices
        ]
    )
    token_sources = np.full(batch * width, len(taken))
    token_sources[taken] = np.arange(len(taken))
    row_sources = np.argsort(np.concatenate([rows for rows, _ in slices]))

    def join(*parts: Any) -> Any:
        first = parts[0]
        if first is None:  # the encoder has no pooler
            return None
        if isinstance(first, Mapping):  # PaddleNLP's ModelOutput
            return type(first)(**{key: join(*(part[key] for part in parts)) for key in first})
        if isinstance(first, (list, tuple)):
            return type(first)(map(join, *parts))
        if len(first.shape) == 2:
            return _gather(paddle.concat(parts), row_sources)
        flat = [part.flatten(0, 1) for part in parts]
        flat.append(paddle.zeros([1, first.shape[2]], first.dtype))
        return _gather(paddle.concat(flat), token_sources.reshape(batch, width))

    return join(*outputs)


def recomputed(model: paddle.nn.Layer, forward: Callable[..., Any]) -> Callable[..., Any]:
    """`forward` of a model in eval mode, holding nothing for backward, which runs it again."""

    def in_eval_mode(_: Tensor, inputs: Mapping[str, Any]) -> Any:
        # By the time of backward, dropout may have been switched on.
        switched = [layer for layer in model.sublayers(include_self=True) if layer.training]
        for layer in switched:
            layer.training = False
        try:
            return forward(**inputs)
        finally:
            for layer in switched:
                layer.training = True

    # recompute logs a complaint unless one of its arguments wants a gradient.
    wants_gradient = paddle.to_tensor(0.0, stop_gradient=False)
    return lambda **inputs: recompute(
        in_eval_mode, wants_gradient, inputs, use_reentrant=False, preserve_rng_state=False
    )


def _gather(tensor: Tensor, index: Array) -> Tensor:
    gathered = paddle.gather(tensor, paddle.to_tensor(index.ravel(), place=tensor.place))
    return gathered.reshape_([*index.shape, *tensor.shape[1:]])


def _take(
    inputs: Mapping[str, Any], shape: tuple[int, ...], rows: Array, tokens: Array
) -> dict[str, Any]:
    def of_tokens(tensor: Tensor) -> Tensor:
        return _gather(tensor.expand([*shape, *tensor.shape[2:]]).flatten(0, 1), tokens)

    given = {name: value for name, value in inputs.items() if value is not None}
    taken = {name: of_tokens(given[name]) for name in _PER_TOKEN_IDS if name in given}
    for name in _PER_TOKEN_VECTORS:
        if name in given:
            taken[name] = _gather(given[name].flatten(0, 1), tokens)
    if "image" in given:
        taken["image"] = _gather(given["image"], rows)
    mask = given.get("attention_mask")
    if mask is not None:
        if len(mask.shape) == 2:
            mask = of_tokens(mask)
        elif mask.shape[-2] == 1:
            by_token = mask.reshape([mask.shape[0], -1, shape[1]]).transpose([0, 2, 1])
            mask = of_tokens(by_token).transpose([0, 2, 1]).unsqueeze(2)
        elif mask.shape[0] > 1:  # differs by query, so no token was dropped
            mask = _gather(mask, rows)
    return {**inputs, **taken, "attention_mask": mask}
