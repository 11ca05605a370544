"""The functions that graphs may call.

A graph holds only a name and a token. It reaches nothing but what this process has passed to
``py_func`` or ``numpy_op``, so a model file cannot choose code to import or run.
"""

from __future__ import annotations

import dataclasses
import functools
import inspect
import threading
import uuid
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any

import numpy as np

from .._paddle import Array
from .._paddle.interrupts import deliver_ctrl_c_from_graphs
from .._paddle.side_effects import keep_in_exports
from . import arguments
from .migration import explaining_stock_spellings
from .results import Spec, checked
from .site import OP_PREFIX, is_call_without_outputs

Function = Callable[..., Any]


@dataclasses.dataclass(frozen=True)
class Callback:
    name: str
    # Closures, lambdas and objects share a qualified name while they compute different things.
    name_is_unique: bool
    function: Function
    backward_function: Function | None
    layout: Sequence[arguments.Argument] = ()  # of one call

    @classmethod
    def of(cls, op: str, function: Any, backward_function: Any, name: Any) -> Callback:
        if not callable(function):
            raise TypeError(f"{op}: func must be callable, got {type(function).__name__}.")
        if backward_function is not None and not callable(backward_function):
            got = type(backward_function).__name__
            raise TypeError(f"{op}: backward_func must be callable or None, got {got}.")
        if name is not None and not isinstance(name, str):
            raise TypeError(f"{op}: name must be a string or None, got {name!r}.")
        label = name or _qualified_name(function)
        is_plain = inspect.isfunction(function) or isinstance(function, np.ufunc)
        return cls(
            label, bool(name) or (is_plain and "<" not in label), function, backward_function
        )

    def called_with(self, layout: Sequence[arguments.Argument]) -> Callback:
        return dataclasses.replace(self, layout=layout) if layout else self

    def forward(self, inputs: Sequence[Array], specs: Sequence[Spec]) -> list[Array]:
        with explaining_stock_spellings(self.name):
            returned = arguments.call(self.function, self.layout, inputs)
        return checked(self.name, "output", returned, specs) if specs else []

    def backward(
        self, kept: Sequence[Array], output_gradients: Sequence[Array], inputs: Sequence[Spec]
    ) -> list[Array]:
        """`kept` are the inputs and outputs that were not skipped."""
        if self.backward_function is None:
            raise ValueError(f"py_func: {self.name} has no gradient; give it a backward_func.")
        name = f"the backward_func of {self.name}"
        with explaining_stock_spellings(name):
            returned = arguments.call_companion(
                self.backward_function, self.layout, [*kept, *output_gradients]
            )
        returned = arguments.of_tensors(self.layout, returned)
        if isinstance(returned, (list, tuple)) and len(returned) == len(inputs):
            returned = [g if spec.is_differentiable else None for g, spec in zip(returned, inputs)]
        return checked(name, "gradient", returned, inputs, none_is_zero=True)

    @property
    def identity(self) -> Hashable:
        """Equal for callbacks of the same functions, for as long as those are alive."""
        return self.name, _identity(self.function), _identity(self.backward_function)


def _identity(function: Any) -> Hashable:
    """A function need not be hashable, and each look-up of a method makes a new object."""
    if inspect.ismethod(function):
        return id(function.__self__), id(function.__func__)
    return id(function)


def without(items: Sequence[Any], skipped: Collection[int]) -> list[Any]:
    return [item for index, item in enumerate(items) if index not in skipped]


def _qualified_name(function: Any) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    if isinstance(function, np.ufunc):
        return f"numpy.{function.__name__}"
    named = function if hasattr(function, "__qualname__") else type(function)
    return f"{getattr(named, '__module__', None) or 'builtins'}.{named.__qualname__}"


_lock = threading.Lock()
_by_token: dict[str, Callback] = {}
_token_of_identity: dict[Hashable, str] = {}
_newest_of_name: dict[str, Callback] = {}
_ambiguous_names: set[str] = set()
_foreign_token_of_name: dict[str, str] = {}


def define(callback: Callback) -> None:
    """Lets models saved by other processes find the callback by its name."""
    deliver_ctrl_c_from_graphs()
    keep_in_exports(is_call_without_outputs, OP_PREFIX)
    with _lock:
        previous = _newest_of_name.get(callback.name, callback)
        if not callback.name_is_unique and previous.identity != callback.identity:
            _ambiguous_names.add(callback.name)
        _newest_of_name[callback.name] = callback


def token_for(callback: Callback) -> str:
    """Keeps the callback for ever, as Paddle does not say when a graph is gone."""
    callback = dataclasses.replace(callback, layout=())  # each site holds its own
    define(callback)
    with _lock:
        token = _token_of_identity.setdefault(callback.identity, uuid.uuid4().hex)
        _by_token.setdefault(token, callback)
        return token


def find(name: str, token: str) -> Callback:
    if callback := _by_token.get(token):
        return callback
    with _lock:
        callback = _newest_of_name.get(name)
        if callback is None:
            raise LookupError(
                f"py_func: the model calls {name!r}, which this process has not defined; before "
                "running it, pass that function to paddle_ext.numpy_op or paddle_ext.py_func, "
                "with the same name= if it had one."
            )
        if not callback.name_is_unique and (
            name in _ambiguous_names or _foreign_token_of_name.setdefault(name, token) != token
        ):
            raise LookupError(
                f"py_func: the model calls {name!r}, and several functions go by that name; give "
                "each its own name= and save the model again."
            )
        return callback
