"""The settings between ``init`` and ``finalize``, and the graphs that run under them."""

from __future__ import annotations

import atexit
import dataclasses
import threading
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ._engine import Engine
from ._errors import DfException, log

_DEPLOY_OPTION = "ge.experiment.data_flow_deploy_info_path"
_GRACE_SECONDS = 2


@dataclasses.dataclass
class Session:
    deploy_path: Path | None
    client: Any
    engines: list[Engine] = dataclasses.field(default_factory=list)


lock = threading.RLock()
current: Session | None = None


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
        engines, current = current.engines if current else [], None
    for stop in (Engine.close, Engine.interrupt):
        for engine in engines:
            stop(engine)
        deadline = time.monotonic() + _GRACE_SECONDS
        for engine in engines:
            engine.join(deadline)
    for engine in engines:
        engine.release()
