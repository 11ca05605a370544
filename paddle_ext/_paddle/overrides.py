"""Reversibly changes how one Layer computes, by moving it to a subclass made on the fly.

The layer stays the same object, so its parameters, hooks and ``isinstance`` checks are untouched,
and ``deepcopy`` and ``to_static`` see an ordinary class.
"""

from __future__ import annotations

import functools
from typing import Any

import paddle

_set_class = vars(object)["__class__"].__set__


@functools.cache
def _subclass(original: type, override: type) -> type:
    # An override that extends a base of the original goes after it, so that the original's own
    # forward keeps running and reaches ours through super().
    base = override.__bases__[0]
    goes_after = base is not object and original is not base
    bases = (original, override) if goes_after else (override, original)

    def reduce(layer: Any, protocol: int) -> tuple[Any, ...]:
        # pickle finds classes by name, and this one has the name of the original.
        state = super(subclass, layer).__reduce_ex__(protocol)[2]
        return _blank_layer, (original, override), state

    members = {
        "__module__": __name__,
        "__reduce_ex__": reduce,
        "_paddle_ext_original": original,
        # to_static rewrites super() as super(self.__class__, self), which would recurse for ever.
        "__class__": property(lambda layer: layer._paddle_ext_original, _set_class),
    }
    subclass: Any = type(original.__name__, bases, members)
    return subclass  # type: ignore[no-any-return]


def _blank_layer(original: type, override: type) -> Any:
    return object.__new__(_subclass(original, override))


def apply(layer: paddle.nn.Layer, override: type) -> None:
    if not isinstance(layer, override):
        current: type = type(layer)
        _set_class(layer, _subclass(current, override))


def restore(model: paddle.nn.Layer) -> paddle.nn.Layer:
    """Undoes :func:`accelerate` and :func:`guard_ernie` on ``model``, in place, and returns it.

    A changed layer that has since been through ``to_static`` goes back to dygraph.
    """
    if not isinstance(model, paddle.nn.Layer):
        raise TypeError(
            f"restore: model must be a paddle.nn.Layer, got {type(model).__name__}; "
            "to keep a Program's original form, accelerate a clone of it."
        )
    for layer in model.sublayers(include_self=True):
        while original := vars(type(layer)).get("_paddle_ext_original"):
            _set_class(layer, original)
            # to_static and jit.save leave the override's forward on the instance.
            vars(layer).pop("forward", None)
            layer._original_funcs.pop("forward", None)
        for setting in [name for name in vars(layer) if name.startswith("_paddle_ext_")]:
            delattr(layer, setting)
    return model
