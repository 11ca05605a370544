"""Reversibly changes how one Layer computes, by giving the instance a ``forward`` of its own.

The layer keeps its class, so tools that look layers up by ``type()`` see the stock model. An
override is a class that only holds that ``forward``; pickles name it, so it must keep its place.
"""

from __future__ import annotations

import functools
import inspect
import types
from typing import Any, TypeVar

import paddle

from .modes import HAS_PIR

Model = TypeVar("Model")

# Settings that go with an override are attributes of the layer, with this prefix.
_PREFIX = "_paddle_ext_"


def apply(layer: paddle.nn.Layer, override: Any) -> None:
    vars(layer).update(
        forward=_forward_for(layer, override),
        __reduce_ex__=functools.partial(_reduce, layer),
        _paddle_ext_override=override,
    )
    if not HAS_PIR:  # or SOT would put the whole layer in a graph, and abort on our op there
        vars(layer)["__module__"] = override.__module__
    # A class that only old pickles name uses this to give way to its successor.
    getattr(override, "on_apply", lambda layer: None)(layer)


def override_of(layer: paddle.nn.Layer) -> Any:
    """An old pickle may still name one, though the layer no longer has its ``forward``."""
    return vars(layer).get("_paddle_ext_override") if "__reduce_ex__" in vars(layer) else None


def has_foreign_forward(layer: paddle.nn.Layer) -> bool:
    """Whether ``to_static``, or the user, has replaced ``forward`` on the instance."""
    return "forward" in vars(layer) and override_of(layer) is None


def _reduce(layer: paddle.nn.Layer, protocol: int) -> tuple[Any, ...]:
    """pickle would look a bound method up again by name, and find the class's."""
    state = dict(layer.__getstate__())
    del state["__reduce_ex__"]
    if inspect.ismethod(state.get("forward")):
        del state["forward"]
    return blank_layer, (type(layer), override_of(layer)), state


def blank_layer(original: type, override: type) -> Any:
    """Pickles call this, and then fill in the layer's state."""
    layer: Any = object.__new__(original)
    apply(layer, override)
    return layer


def _forward_for(layer: paddle.nn.Layer, override: Any) -> types.MethodType:
    original: Any = type(layer)
    if override.__base__ is object or original.forward is override.__base__.forward:
        return types.MethodType(override.forward, layer)
    # A subclass's own forward keeps running, on a stand-in that shares the layer's state and in
    # which super() leads to the override.
    stand_in = object.__new__(_class_of_stand_in(original, override))
    object.__setattr__(stand_in, "__dict__", vars(layer))
    return types.MethodType(original.forward, stand_in)


@functools.cache
def _class_of_stand_in(original: type, override: type) -> Any:
    # to_static rewrites super() as super(self.__class__, self), which would recurse for ever.
    return type(original.__name__, (original, override), {"__class__": original})


def restore(model: Model) -> Model:
    """Undoes :func:`accelerate` and :func:`guard_ernie` on ``model``, in place, and returns it.

    A guarded layer that has since been through ``to_static`` goes back to dygraph.
    """
    if not isinstance(model, (paddle.nn.Layer, paddle.optimizer.Optimizer)):
        raise TypeError(
            f"restore: model must be a paddle.nn.Layer or an optimiser, got "
            f"{type(model).__name__}; to keep a Program's original form, accelerate a clone of it."
        )
    for layer in (
        model.sublayers(include_self=True) if isinstance(model, paddle.nn.Layer) else [model]
    ):
        if override_of(layer):
            for name in ("forward", "__reduce_ex__", "__module__"):
                vars(layer).pop(name, None)
            layer._original_funcs.pop("forward", None)
        for setting in [name for name in vars(layer) if name.startswith(_PREFIX)]:
            delattr(layer, setting)
    return model
