"""Checks an ERNIE model's ids and labels before any kernel sees them."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .. import _paddle
from .._native import checks
from .._paddle import Tensor

Array = np.ndarray[Any, Any]
OP = "guard_ernie"
IGNORED_LABEL = -100
_INTEGER_TYPES = ("int32", "int64")
_THIRD_SLOT = "the third positional argument is position_ids, so pass attention_mask by name"


def warn(text: str) -> None:
    warnings.warn(f"{OP}: {text}.", stacklevel=2)


def to_host(tensor: Tensor) -> Array:
    is_half = _paddle.dtype_name(tensor.dtype) in checks.HALF_TYPES
    return np.asarray((tensor.astype("float32") if is_half else tensor).numpy())


def first_place(found: Array) -> str:
    index = np.unravel_index(found.argmax(), found.shape)
    return f"row {index[0]}, position {index[1]}" if len(index) > 1 else f"index {found.argmax()}"


def check_shape(
    name: str, shape: Sequence[int], allowed: Sequence[Sequence[int]], hint: str
) -> None:
    if list(shape) not in map(list, allowed):
        raise ValueError(
            f"{OP}: {name} must have shape {list(allowed[0])}, got {list(shape)}; {hint}."
        )


def _integers(name: str, tensor: Any) -> Array:
    checks.tensor(OP, name, tensor, _INTEGER_TYPES)
    return to_host(tensor)


def _check_range(name: str, values: Array, limit: int, setting: str, hint: str) -> None:
    outside = (values < 0) | (values >= limit)
    if outside.any():
        raise ValueError(
            f"{OP}: {name} must be from 0 to {limit - 1} ({setting} is {limit}), got "
            f"{values[outside][0]} at {first_place(outside)}; {hint}."
        )


def check_tokens(model: Any, inputs: Mapping[str, Any]) -> tuple[Array | None, tuple[int, int]]:
    """Returns the ids on the host, or None for embeddings, and (batch, length)."""
    ids, embeds = inputs["input_ids"], inputs["inputs_embeds"]
    if (ids is None) == (embeds is None):
        raise ValueError(f"{OP}: pass exactly one of input_ids and inputs_embeds.")
    if ids is None:
        return None, _check_embeddings(embeds, model.config.hidden_size, inputs["attention_mask"])
    values = _integers("input_ids", ids)
    if values.ndim != 2 or values.size == 0:
        hint = {1: "add a batch axis with unsqueeze(0)", 2: "the batch or its text is empty"}
        raise ValueError(
            f"{OP}: input_ids must have shape [batch, length] with neither 0, got "
            f"{list(values.shape)}; {hint.get(values.ndim, 'remove the extra axis')}."
        )
    vocabulary = model.embeddings.word_embeddings.weight.shape[0]
    hint_text = "check that the tokenizer belongs to this model, and pad with pad_token_id"
    _check_range("input_ids", values, vocabulary, "the vocabulary size", hint_text)
    return values, (values.shape[0], values.shape[1])


def _check_embeddings(embeds: Any, hidden: int, mask: Any) -> tuple[int, int]:
    checks.tensor(OP, "inputs_embeds", embeds, checks.FLOAT_TYPES)
    if len(embeds.shape) != 3 or embeds.shape[2] != hidden or 0 in embeds.shape:
        raise ValueError(
            f"{OP}: inputs_embeds must have shape [batch, length, {hidden}] with none 0, got "
            f"{list(embeds.shape)}."
        )
    if mask is None:
        raise ValueError(
            f"{OP}: inputs_embeds needs an attention_mask, as no id marks the padding."
        )
    sums = to_host(embeds.detach().astype("float32").sum(-1))
    if (broken := ~np.isfinite(sums)).any():
        raise ValueError(
            f"{OP}: inputs_embeds must be finite, got {sums[broken][0]} at {first_place(broken)}; "
            "Paddle's softmax can hide a NaN, so look for its source upstream."
        )
    return embeds.shape[0], embeds.shape[1]


def check_other_ids(
    model: Any, inputs: Mapping[str, Any], ids: Array | None, shape: tuple[int, int], past: int
) -> None:
    config, (batch, length) = model.config, shape

    def per_token(name: str, hint: str) -> Array:
        values = _integers(name, inputs[name])
        if values.shape == (batch, 1) and length > 1:
            warn(
                f"{name} has shape [{batch}, 1], so one value covers each row of {length} tokens; "
                f"{hint}"
            )
        else:
            check_shape(name, values.shape, [shape, (1, length), (length,)], hint)
        return values

    if inputs["token_type_ids"] is not None and config.type_vocab_size > 0:
        hint = "it takes a segment for each token, not the rows' lengths"
        types = per_token("token_type_ids", hint)
        if ids is not None and ids.max() < config.type_vocab_size:
            hint = "input_ids and token_type_ids look swapped"
        _check_range("token_type_ids", types, config.type_vocab_size, "type_vocab_size", hint)

    if inputs["task_type_ids"] is not None and config.use_task_id:
        hint = "it takes a task for each token"
        _check_range(
            "task_type_ids",
            per_token("task_type_ids", hint),
            config.task_type_vocab_size,
            "task_type_vocab_size",
            hint,
        )

    table = model.embeddings.position_embeddings.weight.shape[0]
    truncate = f"tokenise with truncation=True, max_length={table}"
    if inputs["position_ids"] is not None:
        if checks.tensor(OP, "position_ids", inputs["position_ids"]) not in _INTEGER_TYPES:
            raise TypeError(
                f"{OP}: position_ids must be integers, got "
                f"{_paddle.dtype_name(inputs['position_ids'].dtype)}; {_THIRD_SLOT}."
            )
        positions = per_token("position_ids", _THIRD_SLOT)
        _check_range("position_ids", positions, table, "max_position_embeddings", truncate)
        if length > 2 and positions.max() == 1:
            warn(
                f"position_ids holds only 0 and 1 in rows of {length} tokens, like a mask; "
                f"{_THIRD_SLOT}"
            )
    elif past + length > table:
        longest = (
            ""
            if ids is None
            else f" (row {(ids != model.pad_token_id).sum(1).argmax()} is the longest)"
        )
        raise ValueError(
            f"{OP}: {'inputs_embeds' if ids is None else 'input_ids'} may have at most {table} "
            "tokens a row "
            f"(max_position_embeddings), got {past + length}{longest}; {truncate}."
        )


def check_token_labels(labels: Any, shape: tuple[int, int], classes: int) -> None:
    values, (batch, length) = _integers("labels", labels), shape
    hint = {
        (length, batch): "they look transposed",
        (batch, length - 2): f"add {IGNORED_LABEL} for [CLS] and [SEP]",
    }.get(values.shape, f"give each token a label, and {IGNORED_LABEL} to [CLS], [SEP] and padding")
    check_shape(
        "labels", values.shape, [shape, (*shape, 1), (batch * length,), (batch * length, 1)], hint
    )
    _check_classes(values.reshape(shape), classes)


def check_sequence_labels(labels: Any, batch: int, classes: int, problem_type: str | None) -> None:
    is_integer = checks.tensor(OP, "labels", labels) in _INTEGER_TYPES
    is_one_class = problem_type == "single_label_classification" or (
        problem_type is None and is_integer and classes > 1
    )
    single = [(batch,), (batch, 1), (1, batch), *[()] * (batch == 1)]
    allowed = single if is_one_class or classes == 1 else [(batch, classes)]
    hint = (
        "they look transposed"
        if list(labels.shape) == [classes, batch]
        else "give each row its own label"
    )
    check_shape("labels", labels.shape, allowed, hint)
    if is_one_class:
        _check_classes(_integers("labels", labels).reshape(batch), classes)


def _check_classes(values: Array, classes: int) -> None:
    hint = f"the loss ignores only {IGNORED_LABEL}, so pad with that, and check num_labels"
    _check_range("labels", values * (values != IGNORED_LABEL), classes, "num_labels", hint)
