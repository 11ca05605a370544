"""All that a call of some layers may change, so that a trial call can be undone."""

from __future__ import annotations

import contextlib
import copy
import functools
import random
import threading
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any
from unittest import mock

import numpy as np
import paddle

from .tensors import Array, EagerTensor, Tensor, is_graph_value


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
    """Their modes and hooks, and which parameters they have and train."""
    facts: list[Any] = []
    for layer in layers:
        facts += (id(layer), layer.training, *layer._forward_pre_hooks, *layer._forward_post_hooks)
        for parameter in own_parameters(layer):
            facts += (id(parameter), parameter.stop_gradient)
    return tuple(facts)


def pre_hooks_of(layer: Any) -> list[Any]:
    return list(layer._forward_pre_hooks.values())


class Attributes:
    """Of layers by their paths, with the contents of the lists and dicts among them."""

    def __init__(self, layers: Mapping[str, Any]) -> None:
        own = [vars(layer) for layer in layers.values()]
        held = [x for each in own for x in each.values() if isinstance(x, (dict, list))]
        self._copies: list[tuple[Any, Any]] = [
            (container, copy.copy(container)) for container in (*own, *held)
        ]
        self.numbers = {
            f"{path}.{name}": x
            for path, attributes in zip(layers, own)
            for name, x in attributes.items()
            if type(x) in (int, float)
        }

    def restore(self) -> None:
        for container, contents in self._copies:
            if isinstance(container, list):
                container[:] = contents
            else:
                container.clear()
                container.update(contents)

    def restore_all_but_graph_values(self) -> None:
        """Those belong to one graph, and would break dygraph and the next trace."""
        for container, contents in self._copies:
            if isinstance(container, dict):
                container.update({k: x for k, x in contents.items() if not _holds_graph_value(x)})
            elif not _holds_graph_value(contents):
                container[:] = contents


def _holds_graph_value(item: Any, depth: int = 3) -> bool:
    if isinstance(item, (dict, list, tuple)) and depth:
        parts = item.values() if isinstance(item, dict) else item
        return any(_holds_graph_value(part, depth - 1) for part in parts)
    return is_graph_value(item)


class Snapshot:
    """Of parameters, buffers, their gradients, and Paddle's random state."""

    def __init__(self, roots: Sequence[Any]) -> None:
        self.layers: dict[str, Any] = {}
        for index, root in enumerate(roots):
            prefix = type(root).__name__ + (f" {index}" if index else "")
            self.layers.update(root.named_sublayers(prefix, include_self=True))
        self.tensors = self._named_tensors()
        self._values = {name: x.numpy() for name, x in self.tensors.items()}
        self._gradients = {name: _gradient_of(x) for name, x in self.tensors.items()}
        self._random_state = paddle.get_rng_state()

    def _named_tensors(self) -> dict[str, Tensor]:
        """One that is shared has only its first name."""
        found: dict[int, tuple[str, Tensor]] = {}
        for path, layer in self.layers.items():
            for name, x in (*layer._parameters.items(), *layer._buffers.items()):
                if isinstance(x, EagerTensor) and x.is_dense() and x._is_initialized():
                    found.setdefault(id(x), (f"{path}.{name}", x))
        return dict(found.values())

    def values_now(self) -> dict[str, Array]:
        """Of the tensors that it was taken of, by name. Those that are unchanged are not copies."""
        found = {}
        for name, x in self._named_tensors().items():
            if (before := self._values.get(name)) is not None:
                found[name] = before if _is_same(now := x.numpy(), before) else now
        return found

    def restore(self) -> None:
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
