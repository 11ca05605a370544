"""Refuses a backward pass through a ``PyLayer`` that Paddle has freed, which would crash.

``backward`` drops the layer's context even with ``retain_graph``. Another ``backward`` runs the
outputs' hooks before it reaches the layer. ``paddle.grad`` does not: it first copies every node
that its outputs depend on, so its graph has to be searched beforehand.
"""

from __future__ import annotations

import ctypes
import functools
import sys
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

from paddle.base import core

from .tensors import Tensor


class _Guard:
    def __init__(self, held: object, complaint: str) -> None:
        self._held, self._complaint = weakref.ref(held), complaint

    def is_freed(self) -> bool:
        return self._held() is None

    def __call__(self, _gradient: Tensor | None = None) -> None:
        if self.is_freed():
            raise RuntimeError(self._complaint)


# By the address of the node, which owns its guard as a hook.
_guards: weakref.WeakValueDictionary[int, _Guard] = weakref.WeakValueDictionary()


def refuse_once_freed(outputs: Sequence[Tensor], held: object, complaint: str) -> None:
    """``held`` is an object that only the context of the layer that made ``outputs`` refers to."""
    _search_before_paddle_grad()
    guard = _Guard(held, complaint)
    for y in outputs:
        if not y.stop_gradient:
            y.register_hook(guard)
            _guards[_node_of(y).node_ptr()] = guard


def _node_of(tensor: Tensor) -> Any:
    """``grad_fn``, without its leak.

    Paddle's getter returns the node with one reference too many. Nothing would ever drop that, so
    each search would keep a whole graph and its saved tensors. Only C can take a reference back.
    """
    node = tensor.grad_fn
    if node is not None:
        before = sys.getrefcount(node)
        tensor.grad_fn  # noqa: B018  a second reading shows whether this Paddle still leaks
        if sys.getrefcount(node) > before:
            for _reading in range(2):
                ctypes.pythonapi.Py_DecRef(ctypes.py_object(node))
    return node


def _node_addresses(outputs: Sequence[Tensor]) -> Iterator[int]:
    seen, waiting = set(), [_node_of(y) for y in outputs]
    while waiting:
        node = waiting.pop()
        if node is not None and (address := node.node_ptr()) not in seen:
            seen.add(address)
            waiting += node.next_functions
            yield address


@functools.cache
def _search_before_paddle_grad() -> None:
    run = core.eager.run_partial_grad

    @functools.wraps(run)
    def search_then_run(outputs: Sequence[Tensor], *arguments: Any) -> Any:
        if any((guard := ref()) and guard.is_freed() for ref in _guards.valuerefs()):
            for address in _node_addresses(outputs):
                if guard := _guards.get(address):
                    guard()
        return run(outputs, *arguments)

    core.eager.run_partial_grad = search_then_run
