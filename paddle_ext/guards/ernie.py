"""``guard_ernie``: PaddleNLP's ERNIE models, recognised by name so that it is not a dependency."""

from __future__ import annotations

import inspect
import types
from typing import Any, TypeVar

import numpy as np
import paddle

from .. import _paddle
from .._native import checks
from .._paddle import overrides, tracing
from . import inputs as check
from . import masks, slicing
from .inputs import OP, Array
from .softmax import softmax_fallback

Model = TypeVar("Model")

# 256 MiB of float32 scores; a layer holds about three such tensors at once.
DEFAULT_MAX_ATTENTION_ELEMENTS = 2**26


def guard_ernie(
    model: Model,
    max_attention_elements: int = DEFAULT_MAX_ATTENTION_ELEMENTS,
    *,
    drop_padding: bool = False,
) -> Model:
    """Has an ERNIE model check its inputs, and slice batches whose attention would not fit.

    It works in place, in dygraph, and includes :func:`softmax_fallback`. A graph made by
    ``to_static`` or ``jit.save`` holds the plain model. :func:`restore` undoes it.

    Args:
        model: An ``ErnieModel``, or any Layer that contains one. The token- and
            sequence-classification heads also have their labels checked.
        max_attention_elements: The largest batch x heads x length^2 to run at once. Above it, rows
            run in slices, with the same results at every position.
        drop_padding: Leave out of those slices the tokens that the mask hides. That is much
            faster on a ragged batch, but their outputs are then unspecified: use it only if
            neither the head nor the loss reads them.

    Returns:
        The model.
    """
    budget = checks.integer(OP, "max_attention_elements", max_attention_elements, 1, 2**63 - 1)
    if not isinstance(drop_padding, bool):
        raise TypeError(f"{OP}: drop_padding must be True or False, got {drop_padding!r}.")
    layers = model.sublayers(include_self=True) if isinstance(model, paddle.nn.Layer) else []
    guards = [(layer, guard) for layer in layers if (guard := _guard_for(layer))]
    if not any(guard is _GuardedModel for _, guard in guards):
        raise TypeError(
            f"{OP}: model must be or contain PaddleNLP's ErnieModel with its own forward, got "
            f"{type(model).__name__}; guard it before calling to_static."
        )
    for layer, guard in guards:
        overrides.apply(layer, guard)
        layer._paddle_ext_attention_budget = budget
        layer._paddle_ext_drop_padding = drop_padding
    return model


def _guard_for(layer: paddle.nn.Layer) -> type | None:
    forward = type(layer).forward
    guard: Any = _GUARDS.get(getattr(forward, "__qualname__", "").removesuffix(".forward"))
    if guard is None or overrides.has_foreign_forward(layer):
        return None
    names = [list(inspect.signature(function).parameters) for function in (forward, guard.forward)]
    return guard if names[0] == names[1] else None


# Pickles name these two classes, so they must stay in this module.
# The signatures are spelled out because to_static and PaddleNLP's Trainer read them. The original
# forward is bound before the call, because to_static converts methods but not unbound functions.
class _GuardedModel:
    def forward(
        self: Any,
        input_ids: Any = None,
        token_type_ids: Any = None,
        position_ids: Any = None,
        attention_mask: Any = None,
        task_type_ids: Any = None,
        past_key_values: Any = None,
        inputs_embeds: Any = None,
        use_cache: Any = None,
        output_hidden_states: Any = None,
        output_attentions: Any = None,
        return_dict: Any = None,
    ) -> Any:
        arguments = (
            input_ids,
            token_type_ids,
            position_ids,
            attention_mask,
            task_type_ids,
            past_key_values,
            inputs_embeds,
            use_cache,
            output_hidden_states,
            output_attentions,
            return_dict,
        )
        if tracing.runs_eagerly():
            return _run_model(self, arguments)
        original = types.MethodType(type(self).forward, self)
        return original(*arguments)


class _GuardedHead:
    def forward(
        self: Any,
        input_ids: Any = None,
        token_type_ids: Any = None,
        position_ids: Any = None,
        attention_mask: Any = None,
        inputs_embeds: Any = None,
        labels: Any = None,
        output_hidden_states: Any = None,
        output_attentions: Any = None,
        return_dict: Any = None,
    ) -> Any:
        arguments = (
            input_ids,
            token_type_ids,
            position_ids,
            attention_mask,
            inputs_embeds,
            labels,
            output_hidden_states,
            output_attentions,
            return_dict,
        )
        if tracing.runs_eagerly():
            return _run_head(self, arguments)
        original = types.MethodType(type(self).forward, self)
        return original(*arguments)


_GUARDS = {
    "ErnieModel": _GuardedModel,
    "ErnieForTokenClassification": _GuardedHead,
    "ErnieForSequenceClassification": _GuardedHead,
}


def _by_name(layer: Any, arguments: tuple[Any, ...]) -> dict[str, Any]:
    return dict(zip(layer._paddle_ext_override.forward.__code__.co_varnames[1:], arguments))


def _run_head(head: Any, arguments: tuple[Any, ...]) -> Any:
    inputs, forward = _by_name(head, arguments), type(head).forward
    if inputs["labels"] is not None:
        _, shape = check.check_tokens(head.ernie, inputs)
        if "Token" in forward.__qualname__:
            check.check_token_labels(inputs["labels"], shape, head.num_labels)
        else:
            check.check_sequence_labels(
                inputs["labels"], shape[0], head.num_labels, head.config.problem_type
            )
    return forward(head, **inputs)


def _run_model(model: Any, arguments: tuple[Any, ...]) -> Any:
    inputs, heads = _by_name(model, arguments), model.config.num_attention_heads
    past = 0 if inputs["past_key_values"] is None else inputs["past_key_values"][0][0].shape[2]
    ids, shape = check.check_tokens(model, inputs)
    check.check_other_ids(model, inputs, ids, shape, past)
    is_padding = None if ids is None else ids == model.pad_token_id
    visible = masks.visible_tokens(inputs["attention_mask"], is_padding, shape, heads, past)
    in_float16 = _paddle.amp_is_on() or model.pooler.dense.weight.dtype == paddle.float16
    inputs["attention_mask"] = masks.safe_in_float16(inputs["attention_mask"], in_float16)

    def forward(**part: Any) -> Any:
        with softmax_fallback():
            return type(model).forward(model, **part)

    budget = model._paddle_ext_attention_budget
    if shape[0] * heads * shape[1] ** 2 <= budget:
        return forward(**inputs)
    if past or inputs["use_cache"] or inputs["output_attentions"]:
        check.warn(
            f"a batch of shape {list(shape)} exceeds max_attention_elements, but runs whole "
            "because it returns attentions or uses a cache"
        )
        return forward(**inputs)

    drops = getattr(model, "_paddle_ext_drop_padding", False)  # the first release's pickles lack it
    keep = _tokens_read_by_model(visible, shape) if drops else np.ones(shape, bool)
    # Prediction often runs without no_grad, and autograd would then hold every slice's scores.
    is_training = any(layer.training for layer in model.sublayers(include_self=True))
    if paddle.is_grad_enabled() and not is_training:
        return slicing.run(slicing.recomputed(model, forward), inputs, keep, heads, budget)
    return slicing.run(forward, inputs, keep, heads, budget)


def _tokens_read_by_model(visible: Array, shape: tuple[int, int]) -> Array:
    if visible.shape[2] > 1:  # a mask that differs by query does not say what is padding
        return np.ones(shape, bool)
    # A head that may see nothing attends to everything.
    keep = np.asarray(visible.any((1, 2)) | ~np.asarray(visible.any(3)).all(1))
    keep[:, 0] = True  # the pooler reads it
    return keep
