"""The arguments of a ``numpy_op``: tensors that flow through the graph, and constants."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import _paddle
from .._paddle import Tensor


class Argument(NamedTuple):
    """Saved models hold this as JSON."""

    name: str | None
    by_keyword: bool  # how the function takes it
    is_tensor: bool
    is_option: bool  # a constant that `out` and `backward_func` take by keyword
    constant: Any


def split(
    op: str, function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]
) -> tuple[Sequence[Tensor], list[Argument]]:
    """The tensors, and a layout that is empty when there is nothing else.

    The signature decides the layout, so that `backward_func` is called in one way however the call
    was spelt.
    """
    if not kwargs and all(map(_paddle.is_tensor, args)):
        return args, []
    names: list[str | None] = [None] * len(args)
    optional = set(kwargs)
    if signature := _signature(function):
        try:
            bound = signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"numpy_op: {op}: {error}.") from None
        args, kwargs, parameters = bound.args, bound.kwargs, signature.parameters.values()
        names = [p.name for p in parameters if p.kind < p.VAR_POSITIONAL]
        names += [None] * len(args)
        optional = {*kwargs, *(p.name for p in parameters if p.default is not p.empty)}

    tensors, layout = [], []
    for index, (name, value) in enumerate([*zip(names, args), *kwargs.items()]):
        by_keyword = index >= len(args)
        if _paddle.is_tensor(value):
            tensors.append(value)
            layout.append(Argument(name, by_keyword, True, False, None))
        else:
            constant = _frozen(f"numpy_op: argument {name or index} of {op}", value)
            layout.append(Argument(name, by_keyword, False, name in optional, constant))
    return tensors, layout


def call(function: Callable[..., Any], layout: Sequence[Argument], tensors: Sequence[Any]) -> Any:
    """Calls the decorated function, with ``tensors`` in the places of the tensors."""
    if not layout:
        return function(*tensors)
    filled = _filled(layout, tensors)
    return function(
        *(value for argument, value in filled if not argument.by_keyword),
        **{str(argument.name): value for argument, value in filled if argument.by_keyword},
    )


def call_companion(
    function: Callable[..., Any], layout: Sequence[Argument], values: Sequence[Any]
) -> Any:
    """Calls `out` or `backward_func`. ``values`` stand for the tensors; the rest follow them."""
    filled = _filled(layout, values)
    return function(
        *(value for argument, value in filled if not argument.is_option),
        *values[sum(argument.is_tensor for argument in layout) :],
        **{str(argument.name): value for argument, value in filled if argument.is_option},
    )


def of_tensors(layout: Sequence[Argument], gradients: Any) -> Any:
    """Drops the gradients of constants, if there is one for each input."""
    inputs = [argument for argument in layout if not argument.is_option]
    if not isinstance(gradients, (list, tuple)) or len(gradients) != len(inputs):
        return gradients
    return [gradient for gradient, argument in zip(gradients, inputs) if argument.is_tensor]


def _signature(function: Callable[..., Any]) -> inspect.Signature | None:
    try:
        return inspect.signature(function)
    except ValueError:  # many built-in functions have none
        return None


def _filled(layout: Sequence[Argument], tensors: Sequence[Any]) -> list[tuple[Argument, Any]]:
    remaining = iter(tensors)
    return [(a, next(remaining) if a.is_tensor else _thawed(a.constant)) for a in layout]


def _frozen(subject: str, value: Any) -> Any:
    """A copy that JSON keeps exactly. It has no tuples, which NumPy does not treat as lists."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, complex):
        return {"complex": [value.real, value.imag]}
    if isinstance(value, (list, tuple)):
        items = [_frozen(subject, item) for item in value]
        return {"tuple": items} if isinstance(value, tuple) else items
    raise TypeError(
        f"{subject} must be a dense Paddle tensor of the current mode, or a constant made of "
        f"numbers, strings, None, lists and tuples, got {type(value).__name__}; make a tensor of "
        "it, or bind it with functools.partial before decorating."
    )


def _thawed(frozen: Any) -> Any:
    if isinstance(frozen, list):
        return [_thawed(item) for item in frozen]
    if not isinstance(frozen, dict):
        return frozen
    return tuple(_thawed(frozen["tuple"])) if "tuple" in frozen else complex(*frozen["complex"])
