"""Lets the items in graphs run to their end, once no more will be fed or fetched."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable, Sequence

from .engine import Engine
from .stages import Call

_POLL_SECONDS = 0.005
# A node is stuck when nothing has moved for this long, and for this many times its longest call.
_SECONDS_TO_STALL, _CALLS_TO_STALL = 10, 3
_SECONDS_FOR_A_GENERATOR = 60  # which may never end, like one that reads a camera


def drain(current_engines: Callable[[], Sequence[Engine]]) -> None:
    """Returns when only stuck nodes have work left.

    The graphs drain together, and more may appear, because a node of one may feed another.
    """
    began = unblocked = time.monotonic()
    stuck: set[Call] = set()
    while True:
        engines = current_engines()
        with contextlib.ExitStack() as locks:
            for engine in engines:
                locks.enter_context(engine.board.lock)
            engines = [engine for engine in engines if not engine.board.closed]
            now = time.monotonic()
            awake = [call for engine in engines for call in engine.awake()]
            calls = [call for call in awake if call and call not in stuck]
            still_for = now - max([unblocked, *(engine.board.last_move for engine in engines)])
            if all(still_for > _patience(call) for call in calls):
                stuck.update(calls)
            for call in (call for engine in engines for call in engine.calls()):
                call.must_stop = now - max(began, call.began) > _SECONDS_FOR_A_GENERATOR
            if all(call in stuck for call in awake):
                if not any(engine.unblock() for engine in engines):
                    return
                unblocked = now
        time.sleep(_POLL_SECONDS)


def _patience(call: Call) -> float:
    if call.thread is threading.current_thread():  # a node that calls finalize
        return -1
    return max(_SECONDS_TO_STALL, _CALLS_TO_STALL * call.stage.longest_seconds)
