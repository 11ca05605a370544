"""Times each op that Paddle runs, in dygraph, in autograd and in graphs, by Paddle's profiler."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator
from typing import Any

from paddle import profiler

# These only hold other ops, which the executor's thread reports.
_CONTAINERS = re.compile(r"run_?program|dy2_st|py_layer|^(if|while)\b", re.IGNORECASE)


class OpTimer:
    """It runs from its making until ``stop``. Paddle allows one at a time."""

    def __init__(self) -> None:
        self._profiler = profiler.Profiler(
            targets=[profiler.ProfilerTarget.CPU], on_trace_ready=lambda _: None
        )
        if self._profiler.profiler is None:
            raise RuntimeError("profile: Paddle allows one profiler at a time; delete the other.")
        self._profiler.start()
        self._start = time.perf_counter()

    def stop(self) -> tuple[float, list[tuple[str, float]]]:
        """The seconds in all, and the name and seconds of each op that is not ours."""
        seconds, running = time.perf_counter() - self._start, vars(self).pop("_profiler")
        running.stop()
        roots = running.profiler_result.get_data().values()
        return seconds, [op for root in roots for op in _ops_under(root)]


def _ops_under(event: Any) -> Iterator[tuple[str, float]]:
    name = _plain_name(event.name)
    if event.type != profiler.TracerEventType.Operator or _CONTAINERS.search(name):
        for child in event.children_node:
            yield from _ops_under(child)
    elif "paddle_ext" not in name:
        yield name, (event.end_ns - event.start_ns) / 1e9


def _plain_name(name: str) -> str:
    """ "max dygraph" and "pd_op.max" are max, and "Global_MaxGradNode" is max_grad."""
    name = re.sub(r"^Global_|^pd_op\.| dygraph$", "", name)
    if name == "GradNodeAccumulation":
        return "gradient accumulation"
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name.removesuffix("Node")).lower()
