"""What a node's function gives back, read without calling it."""

from __future__ import annotations

import ast
import dis
import functools
import inspect
import re
import typing
from typing import Any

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
    return not is_generator(function) and _only_returns_none(function)


def _only_returns_none(function: Any) -> bool:
    """From its bytecode, since its source may be missing, as in a notebook."""
    code = list(dis.get_instructions(function))
    returns = [pair for pair in zip(code[:1] + code, code) if pair[1].opname.startswith("RETURN_")]
    return bool(returns) and all(_gives_none(*pair) for pair in returns)


def _gives_none(before: dis.Instruction, end: dis.Instruction) -> bool:
    if end.opname == "RETURN_CONST":  # Python 3.12 and 3.13
        return end.argval is None
    return before.opname == "LOAD_CONST" and before.argval is None and not end.is_jump_target
