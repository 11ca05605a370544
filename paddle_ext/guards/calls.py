"""One call of a guarded layer: check it, then run it whole or in slices."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import paddle

from .. import _paddle
from .._paddle import Array
from . import inputs, labels, masks, slicing
from .arguments import Arguments
from .families import Encoder, Family
from .softmax import softmax_fallback

OP = "guard_ernie"


def _describe(model: Any, family: Family, **settings: Any) -> Encoder:
    # A table that has been resized or replaced no longer matches the config.
    tables = {
        "vocab_size": model.embeddings.word_embeddings.weight.shape[0],
        "max_position_embeddings": model.embeddings.position_embeddings.weight.shape[0],
    }
    return Encoder(OP, family, {**vars(model.config), **tables, **settings})


def check_labels(head: Any, model: Any, family: Family, role: str, values: dict[str, Any]) -> None:
    classes = getattr(head, "num_labels", head.config.num_labels)
    encoder = _describe(model, family, num_labels=classes, problem_type=head.config.problem_type)
    given, (check, _) = Arguments(OP, values), labels.HEADS[role]
    check(encoder, given, inputs.check_tokens(encoder, given).shape)
    if "start_positions" in given and model._paddle_ext_drop_padding:
        given.warn("the question-answering loss reads the padding, so do not use drop_padding")


def run_encoder(
    model: Any, family: Family, stock_forward: Callable[..., Any], values: dict[str, Any]
) -> Any:
    encoder, given = _describe(model, family), Arguments(OP, values)
    past = given["past_key_values"][0][0].shape[2] if "past_key_values" in given else 0
    tokens, visible = inputs.check(encoder, given, past)
    weights_are_float16 = model.embeddings.word_embeddings.weight.dtype == paddle.float16
    mask = masks.safe_in_float16(given, _paddle.amp_is_on() or weights_are_float16)
    values, forward = {**values, "attention_mask": mask}, softmax_fallback()(stock_forward)

    (batch, length), heads = tokens.shape, encoder.size("num_attention_heads")
    budget, image_tokens = model._paddle_ext_attention_budget, encoder.image_tokens
    fits = batch * heads * (length + image_tokens) ** 2 <= budget
    if fits and not model._paddle_ext_drop_padding:
        return forward(**values)
    if obstacle := _obstacle_to_slicing(model, encoder, given):
        if not fits:
            given.warn(
                f"a batch of shape {[batch, length]} exceeds max_attention_elements, but runs "
                f"whole because {obstacle}"
            )
        return forward(**values)

    keep = _tokens_read(visible) if model._paddle_ext_drop_padding else np.ones(tokens.shape, bool)
    slices = slicing.plan(keep, heads, budget, image_tokens)
    if fits and slices[0][1].shape == tokens.shape:  # the one slice is the whole batch
        return forward(**values)
    if "position_ids" not in given:
        values["position_ids"] = paddle.to_tensor(inputs.default_positions(encoder, tokens))
    # Prediction often runs without no_grad, and autograd would then hold every slice's scores.
    if not fits and paddle.is_grad_enabled() and not _is_training(model):
        forward = slicing.recomputed(model, forward)
    return slicing.run(forward, values, slices, tokens.shape, image_tokens)


def _is_training(model: Any) -> bool:
    return any(layer.training for layer in model.sublayers(include_self=True))


def _obstacle_to_slicing(model: Any, encoder: Encoder, given: Arguments) -> str | None:
    def is_on(option: str) -> bool:
        default = encoder.family.has_options_in_config and encoder.config.get(option)
        return bool(default if given[option] is None else given[option])

    if "past_key_values" in given or is_on("use_cache"):
        return "it uses a cache"
    if is_on("output_attentions"):
        return "it returns attentions"
    if "image" in given and _is_training(model.visual):
        return "batch norm is training on its images"
    return None


def _tokens_read(visible: Array) -> Array:
    """[batch, length]: the tokens that affect the outputs of the real ones."""
    if visible.shape[2] > 1:  # a mask that differs by query does not say what is padding
        return np.ones((len(visible), visible.shape[3]), bool)
    # A head that may see nothing attends to everything.
    keep = np.asarray(visible.any((1, 2)) | ~np.asarray(visible.any(3)).all(1))
    keep[:, 0] = True  # the pooler reads it
    return keep
