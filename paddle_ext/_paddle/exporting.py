"""Makes an export follow what dygraph does, or say that it cannot.

Paddle's export drops an in-place statement, and hands code that it has not converted -1 for a size
that varies. Neither raises, and a few test inputs may show neither.
"""

from __future__ import annotations

import contextlib
import copy
import functools
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from unittest import mock

import paddle
from paddle.base import framework
from paddle.utils import inplace_utils

from .kernels import DIVIDES_BY_A_NUMBER
from .modes import HAS_PIR
from .tensors import dtype_name, is_graph_value

_GraphValue = paddle.pir.Value if HAS_PIR else framework.Variable
_MOST_ITEMS = 1024

PREDICTOR_NEEDS_A_PARAMETER = paddle.__version__.startswith("3.0")


def keeping_in_place_statements() -> Any:
    """In a graph, ``relu_`` looks ``relu`` up with ``eval``, and leaves its argument as it was."""

    def in_place_form(name: str) -> Callable[..., Any]:
        function = eval(name, vars(inplace_utils))

        def run(target: Any, *arguments: Any, **options: Any) -> Any:
            _rebind(target, function(target, *arguments, **options), name.rpartition(".")[2])
            return target

        return run

    return mock.patch.object(inplace_utils, "eval", in_place_form, create=True)


def _rebind(target: Any, result: Any, name: str) -> None:
    source = is_graph_value(target) and (target.get_defining_op() if HAS_PIR else target.op)
    if HAS_PIR and source and source.name() not in ("pd_op.data", "builtin.parameter"):
        if source.get_parent_block() == result.get_defining_op().get_parent_block():
            return target.value_assign(result)  # type: ignore[no-any-return]
    elif source and not HAS_PIR and target.block is result.block:
        target.block.vars[target.name] = copy.copy(target)
        vars(target).update(vars(result))
        return None
    raise ValueError(
        f"{name}_ changes an input, a parameter, or a tensor from outside its branch; use {name}"
    )


def dividing_as_dygraph_does() -> Any:
    """In a graph ``x / 47`` multiplies by a rounded reciprocal, and gives less than 1 for 47."""
    divide = _GraphValue.__truediv__

    def divide_exactly(value: Any, divisor: Any) -> Any:
        if isinstance(divisor, (int, float)) and DIVIDES_BY_A_NUMBER:
            if dtype_name(value.dtype).startswith(("int", "uint", "bool")):
                value = value.astype("float32")
            divisor = paddle.full([], divisor, value.dtype)
        return divide(value, divisor)

    return mock.patch.object(_GraphValue, "__truediv__", divide_exactly)


def _is_users(depth: int) -> bool:
    package = sys._getframe(depth + 1).f_globals.get("__name__", "").partition(".")[0]
    return package not in ("paddle", "paddle_ext")


@contextlib.contextmanager
def noticing_open_sizes() -> Iterator[list[str]]:
    """Yields a list that gets the name of each function that takes an open size for a number."""
    culprits: list[str] = []
    shape, hash_of, item = _GraphValue.shape, _GraphValue.__hash__, _GraphValue.__getitem__

    class WatchedShape(list[int]):
        def __getitem__(self, index: Any) -> Any:
            found = super().__getitem__(index)
            if found == -1 or (isinstance(index, slice) and -1 in found):
                culprits.append(sys._getframe(1).f_code.co_name)
            return found

        def __iter__(self) -> Iterator[int]:
            culprits.append(sys._getframe(1).f_code.co_name)
            return super().__iter__()

        def __eq__(self, other: Any) -> bool:
            return list(self) == list(other)

    def watched_shape(value: Any) -> Any:
        sizes = shape.__get__(value)
        return WatchedShape(sizes) if -1 in sizes and _is_users(1) else sizes

    def watched_hash(value: Any) -> int:
        if _is_users(1) and dtype_name(value.dtype).startswith("int"):  # a key that nothing equals
            culprits.append(sys._getframe(1).f_code.co_name)
        return int(hash_of(value))

    @functools.wraps(item)
    def watched_item(value: Any, index: Any) -> Any:
        if type(index) is int and index == _MOST_ITEMS and value.shape[0] == -1:
            raise ValueError("it loops over a size that varies")  # which would never end
        return item(value, index)

    with mock.patch.multiple(
        _GraphValue,
        shape=property(watched_shape),
        __hash__=watched_hash,
        __getitem__=watched_item,
    ):
        yield culprits


@functools.cache
def before_each_save(hook: Callable[[Any], None]) -> None:
    """``hook`` gets what ``paddle.jit.save`` was given: a Layer or a function."""
    paddle.jit.api._register_save_pre_hook(lambda saved, *_: hook(saved))


@contextlib.contextmanager
def in_dygraph_for_a_moment() -> Iterator[None]:
    """From inside a forward that is being turned into a graph."""
    base = paddle.base.dygraph.base
    to_static_mode = getattr(base, "to_static_mode_guard", None) or base._to_static_mode_guard_
    with base.guard(), to_static_mode(False):
        yield


def load_while_exporting(prefix: str) -> Any:
    with in_dygraph_for_a_moment():
        loaded = paddle.jit.load(prefix)
        loaded.eval()
        for parameter in loaded.parameters():
            parameter.stop_gradient = True
        return loaded


def call_while_exporting(loaded: Any, values: Sequence[Any]) -> Any:
    """An export saves only those parameters that it has seen become values of its graph."""
    with paddle.base.dygraph.base.param_guard(loaded._parameters):
        return loaded(*values)
