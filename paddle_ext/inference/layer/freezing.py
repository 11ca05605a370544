"""Copies a model so that nothing in the copy leads back to the original."""

from __future__ import annotations

import copy
import functools
import logging
from collections.abc import Callable
from enum import Enum
from types import CellType, FunctionType, MethodType, ModuleType
from typing import Any

import paddle

from ..._paddle import overrides
from ..._paddle.saved_models import UNSTORED

# What deepcopy does not make anew, or makes without a look inside.
_SHARED = (type, ModuleType, FunctionType, MethodType, Enum, logging.Logger)


def frozen_copy(model: paddle.nn.Layer) -> paddle.nn.Layer:
    try:
        frozen = overrides.restore(_Copier(model).copy())
    except TypeError as error:
        raise TypeError(
            f"optimize: copy.deepcopy fails on the model ({error}); remove that attribute first."
        ) from error
    for layer in frozen.sublayers(include_self=True):
        if plain := getattr(layer.forward, "dygraph_function", None):  # under to_static
            layer.forward = plain
    for original, copied in zip(model.buffers(), frozen.buffers()):
        if original.name.endswith(UNSTORED):  # Paddle 2.6 goes by the ending, which a copy loses
            copied.name += UNSTORED
    frozen.eval()
    return frozen


class _Copier:
    """``deepcopy`` shares functions, so a hook or a lambda would go on using the original.

    Each function that refers to a part of the model gets a twin, which is filled in afterwards.
    """

    def __init__(self, model: paddle.nn.Layer) -> None:
        self._model, self._parts = model, _parts_of(model)
        self._memo: dict[int, Any] = {}
        self._cells: dict[int, CellType] = {}  # twins share a cell if their originals do
        self._later: list[Callable[[], None]] = []

    def copy(self) -> Any:
        for part in self._parts.values():
            for member in _members(part):
                self._make_twin(member)
        result = copy.deepcopy(self._model, self._memo)
        for fill_in in self._later:
            fill_in()
        return result

    def _leads_back(self, value: Any, seen: frozenset[int] = frozenset()) -> bool:
        if not isinstance(value, FunctionType):
            return id(value.__self__ if isinstance(value, MethodType) else value) in self._parts
        return id(value) not in seen and any(
            self._leads_back(each, seen | {id(value)}) for each in _captured_by(value)
        )

    def _copied(self, value: Any) -> Any:
        return copy.deepcopy(value, self._memo) if self._leads_back(value) else value

    def _twin_cell(self, cell: CellType) -> CellType:
        if cell == CellType() or not self._leads_back(cell.cell_contents):
            return cell
        twin = self._cells.setdefault(id(cell), CellType())
        self._later.append(lambda: setattr(twin, "cell_contents", self._copied(cell.cell_contents)))
        return twin

    def _make_twin(self, function: Any) -> None:
        is_new = isinstance(function, FunctionType) and id(function) not in self._memo
        if not is_new or not self._leads_back(function):
            return
        named = {name: x for name, x in _globals_of(function).items() if self._leads_back(x)}
        scope = dict(function.__globals__) if named else function.__globals__
        cells = tuple(map(self._twin_cell, function.__closure__ or ()))
        twin = FunctionType(function.__code__, scope, function.__name__, None, cells)
        self._memo[id(function)] = twin

        def fill_in() -> None:
            scope.update({name: self._copied(x) for name, x in named.items()})
            twin.__defaults__ = tuple(map(self._copied, function.__defaults__ or ()))
            defaults = function.__kwdefaults__ or {}
            twin.__kwdefaults__ = {name: self._copied(x) for name, x in defaults.items()}

        self._later.append(fill_in)
        for inner in _captured_by(function):
            self._make_twin(inner)


def _members(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return list(value.values())
    if isinstance(value, (list, tuple)):
        return list(value)
    if isinstance(value, functools.partial):
        return [value.func, *value.args, *value.keywords.values()]
    return list(getattr(value, "__dict__", {}).values())


def _parts_of(model: paddle.nn.Layer) -> dict[int, Any]:
    """The objects that ``deepcopy`` makes anew, by their ids."""
    parts, waiting = {}, [model]
    while waiting:
        value = waiting.pop()
        can_change = isinstance(value, (dict, list, paddle.Tensor)) or hasattr(value, "__dict__")
        holds_others = isinstance(value, tuple) and len(value) > 0
        if (
            (can_change or holds_others)
            and id(value) not in parts
            and not isinstance(value, _SHARED)
        ):
            parts[id(value)] = value
            waiting += _members(value)
    return parts


def _globals_of(function: FunctionType) -> dict[str, Any]:
    """The globals that it names. Functions are left out, or the search would reach every module."""
    scope = function.__globals__
    named = {name: scope[name] for name in function.__code__.co_names if name in scope}
    return {name: value for name, value in named.items() if not isinstance(value, FunctionType)}


def _captured_by(function: FunctionType) -> list[Any]:
    cells = [cell.cell_contents for cell in function.__closure__ or () if cell != CellType()]
    defaults = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
    return [*cells, *defaults, *_globals_of(function).values()]
