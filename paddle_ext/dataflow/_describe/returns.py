"""What a node's function gives back, read without calling it."""

from __future__ import annotations

import ast
import functools
import inspect
import re
import typing
from typing import Any

from ..._paddle.bytecode import only_returns_none
from .._work import is_generator

_NOTHING = re.compile(r"""['"]?(\w+\.)?(None|NoReturn|Never|<class 'NoneType'>)['"]?""")


def tuple_length(annotation: Any) -> int:
    if not isinstance(annotation, str):
        items = typing.get_args(annotation) if typing.get_origin(annotation) is tuple else ()
        return len(items) if items and ... not in items else 1
    # Parsed, not evaluated: it may name types that are imported only for type checkers.
    try:
        tree = ast.parse(annotation, mode="eval").body
    except SyntaxError:
        return 1
    if (
        isinstance(tree, ast.Subscript)
        and ast.unparse(tree.value).lower().split(".")[-1] == "tuple"
    ):
        names = [ast.unparse(item) for item in getattr(tree.slice, "elts", [tree.slice])]
        return len(names) if names and "..." not in names else 1
    return 1


def returns_nothing(function: Any) -> bool:
    """Whether it is annotated ``-> None``, or has no annotation and no ``return`` of a value."""
    while isinstance(function, functools.partial):
        function = function.func
    if not (inspect.isroutine(function) or inspect.isclass(function)) and callable(function):
        function = type(function).__call__
    function = inspect.unwrap(getattr(function, "__func__", function))
    if not inspect.isfunction(function):
        return False
    if "return" in function.__annotations__:
        return bool(_NOTHING.fullmatch(str(function.__annotations__["return"])))
    return not is_generator(function) and only_returns_none(function)
