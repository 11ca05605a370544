"""The settings between ``init`` and ``finalize``, and the graphs that run under them."""

from __future__ import annotations

import atexit
import concurrent.futures.thread
import dataclasses
import functools
import os
import sys
import threading
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from weakref import WeakSet

from .._describe.nodes import cann_names
from .._errors import DfException, log
from .._work import is_in_a_node
from .drain import drain
from .engine import Engine

_DEPLOY_OPTION = "ge.experiment.data_flow_deploy_info_path"
_SECONDS_TO_FINISH = 2
_SECONDS_TO_UNWIND = 2  # after an interrupt


@dataclasses.dataclass
class Session:
    deploy_path: Path | None
    client: Any
    engines: WeakSet[Engine] = dataclasses.field(default_factory=WeakSet)
    is_forked: bool = False
    inherited: list[Engine] = dataclasses.field(default_factory=list)  # a parent process's


lock = threading.RLock()
current: Session | None = None
_draining: Session | None = None


def of_this_thread() -> Session | None:
    """While a session drains, its nodes may still feed and fetch other graphs."""
    return _draining if _draining and is_in_a_node() else current


def _leave_engines_to_the_parent() -> None:
    """A forked child has none of their threads, and any lock may have been held by one."""
    global lock, _draining
    lock, _draining = threading.RLock(), None
    if current is not None:
        current.is_forked = True
        current.inherited += current.engines
        current.engines.clear()


os.register_at_fork(after_in_child=_leave_engines_to_the_parent)


def deploy_path(subject: str, options: Any) -> Path | None:
    if options is not None and not isinstance(options, Mapping):
        raise DfException(f"{subject} must be a dict, got {options!r}.")
    path = (options or {}).get(_DEPLOY_OPTION)
    return Path(path).absolute() if path else None


def init(flow_options: Mapping[str, Any] | None = None, *, client: Any = None) -> None:
    """Starts a session. Of CANN's ``ge.*`` options, only the deploy file's path has an effect.

    With a Dask distributed ``client``, nodes run on its workers instead of on threads here.
    """
    global current
    if client is not None and not hasattr(client, "nthreads"):
        raise DfException(f"init: client must be a distributed.Client, got {client!r}.")
    with lock:
        if current is None:
            current = Session(deploy_path("init: flow_options", flow_options), client)
            if client is not None:
                _finalize_before_thread_pools_close()
        else:
            log.warning("init was already called; these options are ignored until finalize")


def finalize() -> None:
    """Lets the items already fed run as far as they can without a fetch, then stops every graph.

    It stops at once on Ctrl-C, also when it is called while that is being handled, and does not
    wait for a node that is stuck. The log says what was dropped.
    """
    _end_session(drains=not _comes_from_ctrl_c(sys.exc_info()[1]))


@functools.cache
def _finalize_before_thread_pools_close() -> None:
    """Dask needs them, and Python closes them before ``atexit``, through this private hook."""

    def finalize_unless_threads_go_on() -> None:
        others = {thread for thread in threading.enumerate() if not thread.daemon}
        others -= {threading.main_thread(), *concurrent.futures.thread._threads_queues}
        if current and current.client and not others:
            _finalize_at_exit()

    threading._register_atexit(finalize_unless_threads_go_on)  # type: ignore[attr-defined]


@atexit.register
def _finalize_at_exit() -> None:
    # At a prompt, the last uncaught exception is not what ended the program.
    uncaught = None if hasattr(sys, "ps1") else getattr(sys, "last_value", None)
    _end_session(drains=not _comes_from_ctrl_c(uncaught))


def _comes_from_ctrl_c(error: BaseException | None) -> bool:
    while error is not None and not isinstance(error, KeyboardInterrupt):
        error = error.__context__
    return error is not None


def _end_session(drains: bool) -> None:
    global current, _draining
    with lock:
        cann_names.clear()
        if current is None:
            return
        session = _draining = current
        current = None

    def engines() -> list[Engine]:
        with lock:
            return list(session.engines)

    try:
        if drains:
            for engine in engines():
                engine.board.turn_callers_away()
            drain(engines)
    finally:
        with lock:
            _draining = None
        _stop(engines())


def _stop(engines: list[Engine]) -> None:
    for stop, grace in (Engine.close, _SECONDS_TO_FINISH), (Engine.interrupt, _SECONDS_TO_UNWIND):
        for engine in engines:
            stop(engine)
        deadline = time.monotonic() + grace
        for engine in engines:
            engine.join(deadline)
    for engine in engines:
        engine.release()
