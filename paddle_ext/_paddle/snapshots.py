"""All that a call of some layers may change, so that a trial call can be undone."""

from __future__ import annotations

import contextlib
import functools
import random
import threading
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any
from unittest import mock

import numpy as np
import paddle
from paddle.base import core
from paddle.optimizer import Optimizer

from .python_state import PythonState
from .tensors import Array, EagerTensor, Tensor
from .ties import ties

_SCALARS = frozenset([bool, int, float, str])
_thread = threading.local()


def sublayers_of(roots: Sequence[Any]) -> list[Any]:
    """With the roots. Paddle's own walk would take milliseconds of every step."""
    layers, seen = list(roots), set(map(id, roots))
    for layer in layers:
        for child in layer._sub_layers.values():
            if child is not None and id(child) not in seen:
                seen.add(id(child))
                layers.append(child)
    return layers


def own_parameters(layer: Any) -> list[Tensor]:
    return [p for p in layer._parameters.values() if p is not None]


def what_a_trace_fixes(layers: Sequence[Any]) -> Hashable:
    """Their modes, hooks, plain attributes and buffers, and the parameters they have and train."""
    facts: list[Any] = []
    for layer in layers:
        facts += (id(layer), layer.training, *layer._forward_pre_hooks, *layer._forward_post_hooks)
        for parameter in own_parameters(layer):
            facts += (id(parameter), parameter.stop_gradient)
        facts += [x for name, x in vars(layer).items() if type(x) in _SCALARS and name != "_built"]
        facts += map(id, layer._buffers.values())
    return tuple(facts)


def pre_hooks_of(layer: Any) -> list[Any]:
    return list(layer._forward_pre_hooks.values())


class Snapshot:
    """Of layers and ``others``: their objects, tensors and gradients, and Paddle's random state."""

    def __init__(self, roots: Sequence[Any], others: Mapping[str, Any]) -> None:
        self.layers: dict[str, Any] = {}
        for index, root in enumerate(roots):
            prefix = type(root).__name__ + (f" {index}" if index else "")
            self.layers.update(root.named_sublayers(prefix, include_self=True))
        self._roots = {**self.layers, **others}
        self.objects = self.objects_now()
        self.tensors = self._named_tensors()
        self._values = {name: x.numpy() for name, x in self.tensors.items()}
        self._gradients = {name: _gradient_of(x) for name, x in self.tensors.items()}
        self._random_state = paddle.get_rng_state()

    def objects_now(self) -> PythonState:
        return PythonState(self._roots)

    def _named_tensors(self) -> dict[str, Tensor]:
        """One that is shared has only its first name."""
        found: dict[int, tuple[str, Tensor]] = {}
        of_layers = {
            f"{path}.{name}": x
            for path, layer in self.layers.items()
            for name, x in (*layer._parameters.items(), *layer._buffers.items())
        }
        held = {n: x for n, x in self.objects.tensors.items() if "._buffers." not in n}
        for name, x in (*of_layers.items(), *held.items()):
            if isinstance(x, EagerTensor) and x.is_dense() and x._is_initialized():
                found.setdefault(id(x), (name, x))
        return dict(found.values())

    def values_now(self) -> dict[str, Array]:
        """Of the tensors that it was taken of, by name. Those that are unchanged are not copies."""
        found = {}
        for name, x in self._named_tensors().items():
            if (before := self._values.get(name)) is not None:
                found[name] = before if _is_same(now := x.numpy(), before) else now
        return found

    def restore(self) -> None:
        self.objects.restore()
        for name, x in self.tensors.items():
            if not _is_same(x.numpy(), self._values[name]):
                x.set_value(self._values[name])
            gradient, before = _gradient_of(x), self._gradients[name]
            if before is None and gradient is not None:
                x.clear_gradient(False)
            elif before is not None and gradient is None:
                x._copy_gradient_from(paddle.to_tensor(before, place=x.place))
            elif before is not None and not _is_same(gradient, before):
                x.grad.set_value(before)
        paddle.set_rng_state(self._random_state)


def _gradient_of(x: Tensor) -> Any:
    gradient = x._grad_ivar() if x.is_leaf else None
    return gradient.numpy() if gradient is not None and gradient.is_dense() else None


def _is_same(a: Array, b: Array) -> bool:
    return a.shape == b.shape and a.tobytes() == b.tobytes()


class TakesAStep(BaseException):
    """A trial has reached a backward pass or an optimiser's step. No model's handler catches it."""


@contextlib.contextmanager
def stopping_at_steps() -> Iterator[None]:
    """An optimiser's state could not be put back: a first step gives its tensors their names."""
    ties()  # now, since its one probe is a backward pass, and a gradient rule may ask for it
    _watch_steps()
    with mock.patch.object(_thread, "is_in_trial", True, create=True):
        yield


@functools.cache
def _watch_steps() -> None:
    """For good, since undoing it would also undo any patch that a trial has laid over it."""

    def stopping(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def stop_in_trials(*arguments: Any, **options: Any) -> Any:
            if getattr(_thread, "is_in_trial", False):
                raise TakesAStep
            return function(*arguments, **options)

        return stop_in_trials

    for owner, name in ((core.eager, "run_backward"), (Optimizer, "_apply_optimize")):
        setattr(owner, name, stopping(getattr(owner, name)))


@contextlib.contextmanager
def undoing_pythons_draws() -> Iterator[list[str]]:
    """Yields a list of the functions of ``random`` and ``numpy.random`` that this thread calls.

    Their states are put back only if there are any: a data loader's thread may draw meanwhile.
    """
    drawn, thread = list[str](), threading.get_ident()

    def watched(module: Any, name: str) -> Any:
        function = getattr(module, name)

        @functools.wraps(function)
        def draw(*arguments: Any, **options: Any) -> Any:
            if threading.get_ident() == thread:
                drawn.append(f"{module.__name__}.{name}")
            return function(*arguments, **options)

        return mock.patch.object(module, name, draw)

    states = random.getstate(), np.random.get_state()
    try:
        with contextlib.ExitStack() as stack:
            for module in (random, np.random):
                for name in module.__all__:
                    owner = getattr(getattr(module, name), "__self__", None)
                    if (
                        isinstance(owner, (random.Random, np.random.RandomState))
                        and "state" not in name
                    ):
                        stack.enter_context(watched(module, name))
            yield drawn
    finally:
        if drawn:
            random.setstate(states[0])
            np.random.set_state(states[1])
