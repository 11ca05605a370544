"""The settings between ``init`` and ``finalize``, and the graphs that run under them."""

from __future__ import annotations

import atexit
import dataclasses
import os
import threading
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from weakref import WeakSet

from .._describe.nodes import cann_names
from .._errors import DfException, log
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


def _leave_engines_to_the_parent() -> None:
    """A forked child has none of their threads, and any lock may have been held by one."""
    global lock
    lock = threading.RLock()
    if current is not None:
        current.is_forked = True
        current.inherited += current.engines
        current.engines.clear()


if hasattr(os, "register_at_fork"):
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
        else:
            log.warning("init was already called; these options are ignored until finalize")


@atexit.register
def finalize() -> None:
    """Stops every graph and drops its items. A busy node is interrupted after two seconds."""
    global current
    with lock:
        engines, current = list(current.engines) if current else [], None
        cann_names.clear()
    for stop, grace in (Engine.close, _SECONDS_TO_FINISH), (Engine.interrupt, _SECONDS_TO_UNWIND):
        for engine in engines:
            stop(engine)
        deadline = time.monotonic() + grace
        for engine in engines:
            engine.join(deadline)
    for engine in engines:
        engine.release()
