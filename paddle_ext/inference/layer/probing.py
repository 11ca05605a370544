"""Finds out what a model does in dygraph. It runs the model, so it belongs in a forked child."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Sequence
from enum import Enum
from numbers import Number
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import paddle
from paddle.utils import flatten

from ..._paddle import Array, shared_writes, to_numpy
from ..._paddle.saved_models import UNSTORED
from ..comparison import TOLERANCE, difference, made_up, varied
from ..isolation import Failed, isolated
from . import shells
from .calls import Call, Slot, fingerprint, hollowed, identity_of, is_tensor_like

# Guesses for the sizes that vary, as (batch, size, step). (2, 64, 32) turns [-1, 3, -1, -1] into
# [2, 3, 64, 96]: axes after the third grow by the step, so that height and width differ.
_SIZES = ((2, 64, 32), (1, 32, 0), (3, 7, 2))
_SIZES_FOR_CHOOSY_MODELS = (
    (2, 64, 0),
    (1, 224, 0),
    (2, 224, 0),
    (1, 48, 0),
    (1, 640, 0),
    (3, 3, 0),
)


class Probe(NamedTuple):
    inputs: Sequence[Array]
    structure: Any  # of the outputs
    outputs: list[Array]


def as_tensors(call: Call, arrays: Sequence[Array]) -> list[Any]:
    return [paddle.to_tensor(array).astype(slot.dtype) for array, slot in zip(arrays, call.slots)]


def probe(model: paddle.nn.Layer, call: Call, inputs: Sequence[Array]) -> Probe:
    tensors = as_tensors(call, inputs)  # kept alive, so that no other takes the id of one
    bound = call.bind(tensors)
    before = identity_of(dict(bound.arguments))
    with paddle.no_grad():
        result = shells.opened(model(*bound.args, **bound.kwargs))
    if identity_of(dict(bound.arguments)) != before:
        raise Failed("it changes one of its arguments; return the new value instead")
    for leaf in flatten(result):
        if not (leaf is None or isinstance(leaf, (paddle.Tensor, Number, str, bytes, Enum, type))):
            raise Failed(
                f"it returns a {type(leaf).__name__}; return tensors, numbers and text, alone or "
                "in lists, tuples, dicts and dataclasses"
            )
    return Probe(
        inputs, hollowed(result), [to_numpy(y) for y in flatten(result) if is_tensor_like(y)]
    )


def _array_for(slot: Slot, shape: Sequence[int], is_signed: bool) -> Array:
    return made_up(shape, "float32" if slot.dtype == "bfloat16" else slot.dtype, is_signed)


def with_noise(arrays: Sequence[Array], is_signed: bool = True) -> list[Array]:
    """Zeros, which warm-up calls pass, would hide a difference. Integers keep their meaning."""

    def noise_for(x: Array) -> Array:
        peak = np.abs(x[np.isfinite(x)]).max(initial=0.5)
        return np.asarray(made_up(x.shape, x.dtype, is_signed, 1) * min(2 * peak, 1e3), x.dtype)

    return [noise_for(x) if np.issubdtype(x.dtype, np.floating) else x for x in arrays]


def try_made_up(model: paddle.nn.Layer, call: Call, *choices: Sequence[Array]) -> Probe | None:
    """The first choice of inputs that gives finite outputs. Paddle crashes on some odd sizes."""
    for inputs in choices:
        try:
            found = isolated(functools.partial(probe, model, call, inputs))
        except Failed:
            continue
        if all(np.isfinite(y).any() or not y.size for y in found.outputs):
            return found
    return None


def with_other_integers(model: paddle.nn.Layer, call: Call, inputs: Sequence[Array]) -> list[Probe]:
    """Noise leaves ids, indices and masks alone. Empty if the model takes no others."""
    if all(x.dtype.kind == "f" for x in inputs):
        return []
    return list(filter(None, [try_made_up(model, call, list(map(varied, inputs)))]))


def at_other_sizes(model: paddle.nn.Layer, call: Call) -> list[Probe]:
    """Probes on inputs made from the call's slots. There may be none."""

    def at(sizes: Sequence[tuple[int, int, int]]) -> Iterator[Probe]:
        tried = []
        for batch, size, step in sizes:
            shapes = [
                [
                    n if n >= 0 else size + step * max(axis - 2, 0) if axis else batch
                    for axis, n in enumerate(slot.shape)
                ]
                for slot in call.slots
            ]
            if shapes not in tried:
                tried.append(shapes)
                choices = (
                    list(map(_array_for, call.slots, shapes, itertools.repeat(is_signed)))
                    for is_signed in (True, False)
                )
                if found := try_made_up(model, call, *choices):
                    yield found

    probes = list(at(_SIZES))
    wanted = max(1 + call.is_open() - len(probes), 0)
    return probes + list(itertools.islice(at(_SIZES_FOR_CHOOSY_MODELS), wanted))


def _attributes(model: paddle.nn.Layer) -> dict[str, Any]:
    """Where a forward could keep state, as in ``self.calls += 1`` or ``self.cache.append(x)``."""
    owners = dict(model.named_sublayers(include_self=True))
    owners.update(
        {
            f"{path}.{name}": value
            for path, layer in owners.items()
            for name, value in vars(layer).items()
            if hasattr(value, "__dict__") and not (callable(value) or isinstance(value, ModuleType))
        }
    )
    return {
        f"{path}.{name}".lstrip("."): len(value) if isinstance(value, (list, dict)) else repr(value)
        for path, owner in owners.items()
        for name, value in vars(owner).items()
        if isinstance(value, (Number, list, dict))
    }


def _tensors(model: paddle.nn.Layer) -> dict[str, Any]:
    stored = model.state_dict().items()
    return {name: fingerprint(x) for name, x in stored if UNSTORED not in x.name}


def refuse_state(model: paddle.nn.Layer, call: Call, inputs: Sequence[Array]) -> list[Probe]:
    """Raises Failed if a call depends on those before it. Returns the probes that it made."""
    tensors, if_first = _tensors(model), try_made_up(model, call, with_noise(inputs))
    first = probe(model, call, inputs)
    attributes = _attributes(model)  # after the first call, which may fill a cache
    try:
        others = [probe(model, call, with_noise(inputs))]
    except Exception:  # the model checks its inputs
        others = []
    again = probe(model, call, inputs)
    before, after = {**tensors, **attributes}, {**_tensors(model), **_attributes(model)}
    if changed := [name for name, value in after.items() if before.get(name) != value]:
        raise Failed(f"a call changes its {changed[0]}; pass state in and out as tensors")
    if _differ(first, again) or (if_first and others and _differ(if_first, others[0])):
        raise Failed(
            "it gives other outputs for the same input; it draws random numbers or keeps state"
        )
    return [first, *others]


def _differ(a: Probe, b: Probe) -> bool:
    pairs = zip(a.outputs, b.outputs)
    return a.structure != b.structure or any(difference(*pair) > TOLERANCE / 100 for pair in pairs)


def probe_rare_writes(model: paddle.nn.Layer, call: Call, inputs: Sequence[Array]) -> list[Probe]:
    """A write such as ``x[x > 640] = 640`` spares most inputs, so an export could lose it unseen.

    Raises Failed if it matters to another view. Returns a probe that is likely to set it off.
    """

    def exaggerated(has_views: bool) -> Probe | None:
        with shared_writes.exaggerating(has_views) as writes:
            found = probe(model, call, inputs)
        return found if writes else None

    try:
        with_views = isolated(functools.partial(exaggerated, True))
        without = with_views and isolated(functools.partial(exaggerated, False))
    except Failed:  # as when an index has grown out of range
        return []
    if not (with_views and without):
        return []
    if _differ(with_views, without):
        raise Failed("an export would lose a write to a view; assign to the whole tensor's slice")
    loud = [np.asarray(x * 1e3, x.dtype) if x.dtype.kind == "f" else x for x in inputs]
    return list(filter(None, [try_made_up(model, call, loud)]))
