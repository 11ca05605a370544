"""Tells code that really runs from code that ``to_static`` is turning into a graph."""

from __future__ import annotations

import paddle
from paddle.jit.sot import psdb


def runs_eagerly() -> bool:
    """SOT, the default ``to_static``, traces bytecode while Paddle is still in dynamic mode."""
    return bool(paddle.in_dynamic_mode() and not psdb.in_sot())
