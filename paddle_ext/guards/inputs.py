"""Checks an encoder's inputs before any kernel sees them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._native import checks
from .._paddle import Array
from . import masks
from .arguments import INTEGER_TYPES, Arguments, first_place, to_host
from .families import Encoder

_ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth")


class Tokens(NamedTuple):
    ids: Array | None  # None for embeddings
    shape: tuple[int, int]  # batch, length


def check(encoder: Encoder, given: Arguments, past: int = 0) -> tuple[Tokens, Array]:
    """Returns the tokens and :func:`masks.visible_tokens`. `past` is the length of a cache."""
    tokens = check_tokens(encoder, given)
    if encoder.family.reads_pages:
        _check_page(encoder, given, tokens)
    _check_types(encoder, given, tokens)
    if "position_ids" in given:
        _check_positions(encoder, given, tokens)
    else:
        _check_length(encoder, given, tokens, past)
    return tokens, masks.visible_tokens(encoder, given, tokens.ids, tokens.shape, past)


def check_tokens(encoder: Encoder, given: Arguments) -> Tokens:
    if ("input_ids" in given) == ("inputs_embeds" in given):
        if "inputs_embeds" not in encoder.family.inputs:
            raise ValueError(f"{given.op}: pass input_ids.")
        raise ValueError(f"{given.op}: pass exactly one of input_ids and inputs_embeds.")
    if "inputs_embeds" in given:
        return Tokens(None, _check_embeddings(given, encoder.size("hidden_size")))
    ids = given.on_host("input_ids")
    if ids.ndim != 2 or ids.size == 0:
        hints = {1: "add a batch axis with [None]", 2: "the batch or its text is empty"}
        hint = hints.get(max(ids.ndim, 1), "remove the extra axis")
        given.refuse("input_ids", "have shape [batch, length] with neither 0", [*ids.shape], hint)
    hint = "check that the tokenizer belongs to this model, and pad with pad_token_id"
    check_ids(encoder, given, "input_ids", ids, "vocab_size", hint)
    return Tokens(ids, (ids.shape[0], ids.shape[1]))


def check_ids(
    encoder: Encoder, given: Arguments, name: str, ids: Array, setting: str, hint: str
) -> None:
    """Checks that ids index a table whose size is the config's `setting`."""
    limit = encoder.size(setting)
    given.check_range(name, ids, limit, f"{setting} is {limit}", hint)


def default_positions(encoder: Encoder, tokens: Tokens, past: int = 0) -> Array:
    """The position_ids that have the effect of passing none."""
    positions = np.broadcast_to(np.arange(tokens.shape[1]), tokens.shape)
    if not encoder.family.positions_skip_padding:
        return positions + past
    if tokens.ids is None:
        return positions + encoder.pad_id + 1
    is_real = tokens.ids != encoder.pad_id
    return np.asarray((is_real.cumsum(1) + past) * is_real + encoder.pad_id)


def _check_embeddings(given: Arguments, hidden: int) -> tuple[int, int]:
    name = "inputs_embeds"
    given.dtype(name, checks.FLOAT_TYPES)
    shape = list(given[name].shape)
    if len(shape) != 3 or shape[2] != hidden or 0 in shape:
        rule = f"have shape [batch, length, {hidden}] with none 0"
        given.refuse(name, rule, shape, "it takes a vector for each token")
    if "attention_mask" not in given:
        raise ValueError(f"{given.op}: {name} needs an attention_mask, as no id marks the padding.")
    sums = to_host(given[name].astype("float32").sum(-1))
    if (broken := ~np.isfinite(sums)).any():
        hint = "Paddle's softmax can hide a NaN, so look for its source upstream"
        given.refuse(name, "be finite", f"{sums[broken][0]} at {first_place(broken)}", hint)
    return shape[0], shape[1]


def _per_token(given: Arguments, name: str, shape: tuple[int, int], hint: str) -> Array:
    values, (batch, length) = given.on_host(name), shape
    if values.shape == (batch, 1) and length > 1:
        given.warn(
            f"{name} has shape [{batch}, 1], so one value covers each row of {length} tokens; "
            f"{hint}"
        )
    else:
        given.check_shape(name, [shape, (1, length), (length,)], hint)
    return values


def _check_types(encoder: Encoder, given: Arguments, tokens: Tokens) -> None:
    if "token_type_ids" in given and (count := encoder.size("type_vocab_size", 0)):
        hint = "it takes a segment for each token, not the rows' lengths"
        types = _per_token(given, "token_type_ids", tokens.shape, hint)
        if tokens.ids is not None and tokens.ids.max() < count:
            hint = "input_ids and token_type_ids look swapped"
        check_ids(encoder, given, "token_type_ids", types, "type_vocab_size", hint)
    if "task_type_ids" in given and encoder.config.get("use_task_id"):
        hint = "it takes a task for each token"
        tasks = _per_token(given, "task_type_ids", tokens.shape, hint)
        check_ids(encoder, given, "task_type_ids", tasks, "task_type_vocab_size", hint)


def _position_table(encoder: Encoder, reserved: int) -> tuple[int, str]:
    """How many positions are free for tokens, and why."""
    size = encoder.size("max_position_embeddings")
    less = f", less {reserved} that this model reserves" if reserved else ""
    return size - reserved, f"max_position_embeddings is {size}{less}"


def _truncate(limit: int) -> str:
    return f"tokenise with truncation=True, max_length={limit}"


def _check_positions(encoder: Encoder, given: Arguments, tokens: Tokens) -> None:
    name, length = "position_ids", tokens.shape[1]
    slot = _ORDINALS[encoder.family.inputs.index(name)]
    by_name = f"the {slot} positional argument is {name}, so pass attention_mask by name"
    if (dtype := given.dtype(name)) not in INTEGER_TYPES:
        raise TypeError(f"{given.op}: {name} must be int32 or int64, got {dtype}; {by_name}.")
    positions = _per_token(given, name, tokens.shape, by_name)
    limit, reason = _position_table(encoder, encoder.family.position_offset)
    given.check_range(name, positions, limit, reason, _truncate(limit))
    if length > 2 and positions.max() <= 1:
        if tokens.ids is not None and np.array_equal(positions, tokens.ids != encoder.pad_id):
            given.refuse(name, "number the tokens", "the mask of their padding", by_name)
        given.warn(
            f"{name} holds only 0 and 1 in rows of {length} tokens, like token types or like a "
            f"mask; {by_name}"
        )


def _check_length(encoder: Encoder, given: Arguments, tokens: Tokens, past: int) -> None:
    first = encoder.pad_id + 1 if encoder.family.positions_skip_padding else 0
    limit, reason = _position_table(encoder, first + encoder.family.position_offset)
    length = int(default_positions(encoder, tokens, past).max()) + 1 - first
    if length <= limit:
        return
    name, got = "inputs_embeds", str(length)
    if tokens.ids is not None:
        row = (tokens.ids != encoder.pad_id).sum(1).argmax()
        name, got = "input_ids", f"{length} (row {row} is the longest)"
    given.refuse(name, f"have at most {limit} tokens a row ({reason})", got, _truncate(limit))


def _check_page(encoder: Encoder, given: Arguments, tokens: Tokens) -> None:
    hint = "give each token its [left, top, right, bottom], scaled to a page of 1000 x 1000"
    if "bbox" not in given:
        given.refuse("bbox", "be given", None, hint)
    boxes = given.on_host("bbox")
    given.check_shape("bbox", [(*tokens.shape, 4)], hint)
    check_ids(encoder, given, "bbox", boxes, "max_2d_position_embeddings", hint)
    if (flipped := np.asarray((boxes[..., 2:] < boxes[..., :2]).any(-1))).any():
        got = f"{boxes[flipped][0].tolist()} at {first_place(flipped)}"
        given.refuse("bbox", "have left <= right and top <= bottom", got, hint)

    if "image" in given:
        given.dtype("image")
        shape, batch = list(given["image"].shape), tokens.shape[0]
        if len(shape) != 4 or shape[:2] != [batch, 3] or 0 in shape:
            rule = f"have shape [{batch}, 3, height, width]"
            given.refuse("image", rule, shape, "give each row its page, channels first")

    # These are joined to the image's own, so they do not broadcast.
    for name in ("attention_mask", "position_ids"):
        if name in given:
            given.dtype(name)
            given.check_shape(name, [tokens.shape], "it takes a value for each token of the text")
