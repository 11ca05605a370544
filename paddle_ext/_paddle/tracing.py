"""Tells code that really runs from code that SOT is tracing, and keeps SOT out of some."""

from __future__ import annotations

import dis
import functools
import inspect
import traceback
from collections.abc import Iterator
from typing import Any

import paddle
from paddle.jit.sot import psdb
from paddle.jit.sot.utils import FallbackError, no_eval_frame

from .modes import HAS_PIR, Function, runs_in_every_mode

_CONTAINERS = (list, dict, set)


def runs_eagerly() -> bool:
    """SOT, the default ``to_static``, traces bytecode while Paddle is still in dynamic mode."""
    return bool(paddle.in_dynamic_mode() and not psdb.in_sot())


def untraced(function: Function) -> Function:
    """Where SOT has given up on a caller, it still tries to trace each function that that calls."""
    return functools.wraps(function)(no_eval_frame(function))  # type: ignore[return-value]


def never_traced(function: Function) -> Function:
    """One step of a graph, like ``runs_in_every_mode``, and plain Python everywhere else."""
    return runs_in_every_mode(untraced(function))


def leave_sot_if_it_may_have_copied(*functions: Any) -> None:
    """SOT makes a method, a partial or an inner function around copies of lists, dicts and sets.

    What the function adds to them would be lost, so the caller is sent back to dygraph.
    """
    if not any(map(_may_hold_a_copy, functions)):
        return
    if "paddle.jit.sot.infer_meta" in _calling_modules():
        raise FallbackError("a callback holds a list, a dict or a set")


def is_building_for_old_sot() -> bool:
    """Paddle 2.6 aborts on a custom op in a graph of SOT's."""
    builders = "paddle.jit.sot.infer_meta", "paddle.jit.sot.symbolic"
    return not HAS_PIR and any(name.startswith(builders) for name in _calling_modules())


def _calling_modules() -> Iterator[str]:
    return (str(frame.f_globals.get("__name__")) for frame, _ in traceback.walk_stack(None))


def _may_hold_a_copy(function: Any) -> bool:
    if isinstance(function, functools.partial):
        held = [*function.args, *function.keywords.values()]
        return any(isinstance(x, _CONTAINERS) for x in held) or _may_hold_a_copy(function.func)
    if not inspect.isfunction(function):
        return isinstance(getattr(function, "__self__", None), _CONTAINERS)
    # In a function that SOT made, all that comes from outside is SOT's wrapper, even the module.
    if isinstance(function.__module__, (str, type(None))):
        return False
    reads_globals = any(op.opname == "LOAD_GLOBAL" for op in dis.get_instructions(function))
    return reads_globals or bool(function.__closure__ or function.__defaults__)
