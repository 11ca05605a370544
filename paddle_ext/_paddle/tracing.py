"""Tells code that really runs from code that SOT is tracing, and keeps SOT out of some."""

from __future__ import annotations

import functools

import paddle
from paddle.jit.sot import psdb
from paddle.jit.sot.utils import no_eval_frame

from .modes import Function, runs_in_every_mode


def runs_eagerly() -> bool:
    """SOT, the default ``to_static``, traces bytecode while Paddle is still in dynamic mode."""
    return bool(paddle.in_dynamic_mode() and not psdb.in_sot())


def never_traced(function: Function) -> Function:
    """``runs_in_every_mode``, also where SOT has given up on the caller.

    It then runs the caller in dygraph, and tries afresh on each function called from there.
    """
    return runs_in_every_mode(functools.wraps(function)(no_eval_frame(function)))  # type: ignore[return-value]


def has_been_traced(layer: paddle.nn.Layer) -> bool:
    """Whether ``to_static`` has made a graph of it, which it does at the first call."""
    forward = vars(layer).get("forward")
    by_sot = getattr(forward, "last_call_input_spec", None) is not None
    return by_sot or bool(getattr(forward, "_program_cache", None))
