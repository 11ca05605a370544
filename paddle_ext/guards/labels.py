"""Checks what a task head takes beside the encoder's inputs."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from .._paddle import Array
from .arguments import INTEGER_TYPES, Arguments
from .families import Encoder
from .inputs import check_ids

IGNORED = -100
Shape = tuple[int, int]


def _check_classes(encoder: Encoder, given: Arguments, labels: Array, setting: str) -> None:
    hint = f"the loss ignores only {IGNORED}, so pad with that, and check {setting}"
    check_ids(encoder, given, "labels", labels * (labels != IGNORED), setting, hint)


def _per_token(given: Arguments, shape: Shape) -> Array:
    labels, (batch, length) = given.on_host("labels"), shape
    hint = {
        (length, batch): "they look transposed",
        (batch, length - 2): f"add {IGNORED} for [CLS] and [SEP]",
    }.get(labels.shape, f"give each token a label, and {IGNORED} to [CLS], [SEP] and padding")
    given.check_shape("labels", [shape, (*shape, 1), (batch * length,), (batch * length, 1)], hint)
    return labels.reshape(shape)


def _one_a_row(batch: int) -> Sequence[tuple[int, ...]]:
    return [(batch,), (batch, 1), (1, batch), *[()] * (batch == 1)]


def _tokens(encoder: Encoder, given: Arguments, shape: Shape) -> None:
    labels = _per_token(given, shape)
    if encoder.family.reads_pages and "attention_mask" in given:  # its loss skips hidden tokens
        mask = given.on_host("attention_mask", None)
        labels = labels * (mask == 1) if mask.shape == shape else labels
    _check_classes(encoder, given, labels, "num_labels")


def _sequences(encoder: Encoder, given: Arguments, shape: Shape) -> None:
    batch, classes = shape[0], encoder.size("num_labels")
    is_integer, problem = given.dtype("labels") in INTEGER_TYPES, encoder.config.get("problem_type")
    is_one_class = problem == "single_label_classification" or (
        problem is None and is_integer and classes > 1
    )
    is_transposed = list(given["labels"].shape) == [classes, batch]
    given.check_shape(
        "labels",
        _one_a_row(batch) if is_one_class or classes == 1 else [(batch, classes)],
        "they look transposed" if is_transposed else "give each row its own label",
    )
    if is_one_class:
        _check_classes(encoder, given, given.on_host("labels").reshape(batch), "num_labels")


def _masked_positions(given: Arguments, shape: Shape) -> int:
    name, (batch, length) = "masked_positions", shape
    positions, hint = given.on_host(name), f"it lists row * {length} + position for the whole batch"
    given.check_shape(name, [(positions.size,), (positions.size, 1)], hint)
    reason = f"the batch is {batch} x {length}"
    given.check_range(name, positions.ravel(), batch * length, reason, hint)
    return positions.size


def _words(encoder: Encoder, given: Arguments, shape: Shape) -> None:
    count = _masked_positions(given, shape) if "masked_positions" in given else None
    if "labels" not in given:
        return
    if count is None:
        labels = _per_token(given, shape)
    elif (labels := given.on_host("labels").ravel()).size != count:
        given.check_shape("labels", [(count,)], "give one label to each of masked_positions")
    _check_classes(encoder, given, labels, "vocab_size")


def _pretraining(encoder: Encoder, given: Arguments, shape: Shape) -> None:
    name = "next_sentence_label"
    if name in given:
        _words(encoder, given, shape)
        labels, hint = given.on_host(name).ravel(), "give each row a 0 or a 1"
        given.check_shape(name, _one_a_row(shape[0]), hint)
        given.check_range(name, labels * (labels != IGNORED), 2, "there are two classes", hint)
    elif "masked_positions" in given:  # the head computes no loss, and reads no labels
        _masked_positions(given, shape)


def _answers(encoder: Encoder, given: Arguments, shape: Shape) -> None:
    (batch, length), bounds = shape, []
    for name in ("start_positions", "end_positions"):
        if name not in given:
            given.refuse(name, "be given", None, "the loss needs both ends of each answer")
        positions = given.on_host(name).ravel()
        given.check_shape(name, [(batch,), (batch, 1)], "give each row the index of one token")
        # The head clips both kinds, and some data sets count on that.
        for found, effect in (
            (positions < 0, "is negative in row {}, which the loss reads as 0, not as ignored"),
            (positions >= length, "is past the end of row {}, so the loss ignores it"),
        ):
            if found.any():
                given.warn(f"{name} {effect.format(found.argmax())}")
        bounds.append(positions)
    if (backwards := np.greater(*bounds)).any():
        given.warn(f"start_positions is after end_positions in row {backwards.argmax()}")


# By the end of the head's class name: the check, and the arguments that it reads.
HEADS: dict[str, tuple[Callable[[Encoder, Arguments, Shape], None], tuple[str, ...]]] = {
    "ForTokenClassification": (_tokens, ("labels",)),
    "ForSequenceClassification": (_sequences, ("labels",)),
    "ForQuestionAnswering": (_answers, ("start_positions", "end_positions")),
    "ForMaskedLM": (_words, ("labels", "masked_positions")),
    "ForPretraining": (_pretraining, ("labels", "masked_positions", "next_sentence_label")),
}
