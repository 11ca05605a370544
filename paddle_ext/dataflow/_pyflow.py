"""The decorators that make nodes out of functions and classes."""

from __future__ import annotations

import ast
import functools
import inspect
import typing
from collections.abc import Callable
from typing import Any

from ._errors import DfException, check_call, count
from ._nodes import FlowNode, Node, Use
from ._points import FuncProcessPoint
from ._work import Step, is_generator


def pyflow(target: Any = None, *, num_returns: int | None = None) -> Any:
    """Gives a function or a class an ``fnode`` that makes nodes of it.

    A function's node has an input for each positional parameter. Its outputs number
    ``num_returns``, else the length of the tuple it is annotated to return, else one. A generator
    emits once for each yield. A class's ``fnode`` takes the constructor's arguments.
    """
    if target is None:
        return functools.partial(pyflow, num_returns=num_returns)
    if inspect.isclass(target):
        target.fnode = classmethod(_class_node)  # type: ignore[attr-defined,unused-ignore]
    else:
        target.fnode = functools.partial(_function_node, target, *_arity(target, num_returns))
    return target


def method(target: Any = None, *, num_returns: int | None = None) -> Any:
    """Marks a method of a @pyflow class, so that ``node.method_name(...)`` wires it."""
    if target is None:
        return functools.partial(method, num_returns=num_returns)
    target._flow_arity = _arity(target, num_returns, skip=1)
    return target


def _function_node(function: Any, input_num: int, output_num: int) -> FlowNode:
    node = FlowNode(input_num, output_num)
    node.add_process_point(FuncProcessPoint(py_func=function))
    return node


def _class_node(cls: type, /, *arguments: Any, **options: Any) -> _ClassNode:
    complaint = f"{cls.__name__}.fnode takes the constructor's arguments"
    check_call(complaint, cls.__init__, None, *arguments, **options)  # type: ignore[misc]
    return _ClassNode(functools.partial(cls, *arguments, **options), cls)


class _ClassNode(Node):
    _is_stateful = True

    def __init__(self, construct: Callable[[], Any], cls: type) -> None:
        self._construct, self._class = construct, cls
        super().__init__(None)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_"):
            raise AttributeError(name)
        arity = getattr(getattr(self._class, name, None), "_flow_arity", None)
        if arity is None:
            raise DfException(f"node {self._label!r} has no @method called {name!r}.")
        return lambda *inputs: self._wire(name, arity[0], arity[1], inputs)

    def _default_name(self) -> str:
        return self._class.__name__

    def _opener(self) -> Callable[[], Any]:
        return self._construct

    def _step(self, use: Use) -> Step:
        return Step(
            use.output_num, use.method, is_generator(getattr(self._class, use.method or ""))
        )


def _arity(function: Any, num_returns: int | None, skip: int = 0) -> tuple[int, int]:
    if not inspect.isfunction(function) or inspect.iscoroutinefunction(function):
        raise DfException(f"pyflow: expected a plain function or a class, got {function!r}.")
    signature = inspect.signature(function)
    parameters = signature.parameters.values()
    inputs = sum(p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD) for p in parameters) - skip
    if inputs < 1 or any(p.kind == p.VAR_POSITIONAL for p in parameters):
        raise DfException(
            f"pyflow: {function.__name__} must name each input, and have at least one, got "
            f"{signature}."
        )
    if num_returns is None:
        return inputs, _tuple_length(signature.return_annotation)
    return inputs, count(f"pyflow: num_returns of {function.__name__}", num_returns, 1)


def _tuple_length(annotation: Any) -> int:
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
