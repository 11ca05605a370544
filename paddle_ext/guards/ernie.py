"""``guard_ernie``: PaddleNLP's encoders, recognised by name so that it is not a dependency."""

from __future__ import annotations

import functools
import inspect
import pkgutil
import types
from collections.abc import Callable
from typing import Any, TypeVar

import paddle

from .._native import checks
from .._paddle import overrides, tracing
from .._stored_pickles import FirstGuard
from . import calls, labels
from .calls import OP
from .families import FAMILIES, parse_class_name

Model = TypeVar("Model")

# 256 MiB of float32 scores; a layer holds about three such tensors at once.
DEFAULT_MAX_ATTENTION_ELEMENTS = 2**26
_GUARD_OF = "guard of "  # stored in pickles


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
        model: An ERNIE, ERNIE-M, ERNIE-Gram, ERNIE-Layout, BERT or RoBERTa encoder of PaddleNLP, a
            subclass, or any Layer that contains one. Their task heads have labels checked too.
        max_attention_elements: The largest batch x heads x length^2 to run at once. Above it, rows
            run in slices, with the same results at every position.
        drop_padding: Group the rows of every batch by length, and leave out the tokens that the
            mask hides. That is much faster on a ragged batch, but their outputs are then
            unspecified: use it only if neither the head nor the loss reads them.

    Returns:
        The model.
    """
    budget = checks.integer(OP, "max_attention_elements", max_attention_elements, 1, 2**63 - 1)
    if not isinstance(drop_padding, bool):
        raise TypeError(f"{OP}: drop_padding must be True or False, got {drop_padding!r}.")
    layers = model.sublayers(include_self=True) if isinstance(model, paddle.nn.Layer) else []
    stock_classes = [
        (layer, stock)
        for layer in layers
        if not overrides.has_foreign_forward(layer) and (stock := _stock_class(layer))
    ]
    if not any(stock.__name__.endswith("Model") for _, stock in stock_classes):
        names = ", ".join(f"{family.prefix}Model" for family in FAMILIES.values())
        raise TypeError(
            f"{OP}: model must be or contain PaddleNLP's {names} or a subclass, got "
            f"{type(model).__name__}; guard it before calling to_static."
        )
    for layer, stock in stock_classes:
        overrides.apply(layer, guard_of(stock))
        layer._paddle_ext_attention_budget = budget
        layer._paddle_ext_drop_padding = drop_padding
    return model


def _stock_class(layer: paddle.nn.Layer) -> Any:
    """The encoder or head that `layer` is an instance of, or None."""
    for base in reversed(type(layer).__mro__):
        parsed, forward = parse_class_name(base.__name__), vars(base).get("forward")
        if parsed and forward and hasattr(layer, "config"):
            (family, role), parameters = parsed, inspect.signature(forward).parameters
            if any(p.kind is not p.POSITIONAL_OR_KEYWORD for p in parameters.values()):
                continue
            if role == "Model" and parameters.keys() >= set(family.inputs):
                return base
            if role in labels.HEADS and "input_ids" in parameters and _encoder_in(layer):
                return base
    return None


def _encoder_in(head: paddle.nn.Layer) -> paddle.nn.Layer | None:
    return next(filter(_stock_class, head.children()), None)


@functools.cache
def guard_of(stock: Any) -> type:
    """The override for `stock`. As a subclass, it is also where a user's ``super()`` leads."""
    name = f"{_GUARD_OF}{stock.__module__}:{stock.__qualname__}".replace(".", "/")
    forward = _guarded_forward(stock)
    forward.__qualname__ = f"{name}.forward"
    members = {"forward": forward, "__module__": __name__, "__qualname__": name}
    return type(f"Guarded{stock.__name__}", (stock,), members)


def __getattr__(name: str) -> type:
    """Lets pickle find an override by its name, which says what it guards."""
    if name in ("_GuardedModel", "_GuardedHead"):
        return FirstGuard
    if not name.startswith(_GUARD_OF):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return guard_of(pkgutil.resolve_name(name.removeprefix(_GUARD_OF).replace("/", ".")))


def _guarded_forward(stock: Any) -> Callable[..., Any]:
    signature = inspect.signature(stock.forward)

    def forward(self: Any, *arguments: Any, **options: Any) -> Any:
        # It is bound before the call, because to_static converts methods but not functions.
        original = types.MethodType(stock.forward, self)
        if tracing.runs_eagerly():
            values = signature.bind(self, *arguments, **options).arguments
            del values["self"]
            return _run(self, stock, original, values)
        return original(*arguments, **options)

    # to_static and PaddleNLP's Trainer read it.
    forward.__signature__ = signature  # type: ignore[attr-defined]
    return forward


def _run(layer: Any, stock: type, forward: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    parsed = parse_class_name(stock.__name__)
    assert parsed
    family, role = parsed
    if role == "Model":
        return calls.run_encoder(layer, family, forward, arguments)
    if any(arguments.get(name) is not None for name in labels.HEADS[role][1]):
        calls.check_labels(layer, _encoder_in(layer), family, role, arguments)
    return forward(**arguments)
