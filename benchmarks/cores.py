"""How serving scales with cores: on the two that are real, and on more by simulation.

One thread runs and times every chunk of work that many would share, and the schedule is replayed.
That leaves out memory bandwidth, and the moves of data between the cores' caches.
"""

from __future__ import annotations

import heapq
import math
import statistics
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from . import harness
from .network_models import CLASSIFIERS, ERNIE, OCR, PIPELINES, Network, prepare

_CORES = (2, 4, 8, 16)
_ROUNDS = 10


class Step(NamedTuple):
    label: str
    serial: float  # seconds outside its parallel loops
    loops: list[tuple[int, list[float]]]  # the threads of each, and its chunks' seconds

    def seconds(self, join: float) -> float:
        """``join`` is the cost of a fork and a join, for each worker."""
        total = self.serial
        for threads, chunks in self.loops:
            ends = sorted(chunks[:threads])
            for chunk in chunks[threads:]:
                heapq.heapreplace(ends, ends[0] + chunk)
            total += max(ends) + join * (threads - 1)
        return total


class Timer:
    """Keeps the best time of each piece of work, over the runs of one session."""

    def __init__(self, file: Path | str, x: np.ndarray, threads: int, is_real: bool) -> None:
        from paddle_ext.runtime import Session

        self._session, self._is_real = Session(file, threads=threads), is_real
        self._inputs = {self._session.inputs[0].name: x}
        self._log: list[Any] = []
        self._best: Any = math.inf

    def run(self) -> None:
        from paddle_ext._native.library import library
        from paddle_ext.inference.profiling import observing

        library().paddle_ext_time_chunks(not self._is_real)
        with observing((log := list[Any]()).append):
            self._session.run(self._inputs)
        seconds, inside = np.array([each.seconds for each in log]), 0.0
        for index, each in enumerate(log):
            if each.label == "chunk":
                inside += each.seconds
            else:
                seconds[index], inside = each.seconds - inside, 0
        self._log, self._best = log, np.minimum(self._best, seconds)

    def steps(self) -> list[Step]:
        steps, loops = [], list[tuple[int, list[float]]]()
        for each, seconds in zip(self._log, self._best):
            if each.label != "chunk":
                # What a parallel step spends outside its chunks is mostly the logging of them.
                steps.append(Step(each.label, 0 if loops else seconds, loops))
                loops = []
                continue
            index, threads = map(int, each.names.split(","))
            loops += [(threads, [])] * (index == 0)
            loops[-1][1].append(seconds)
        return steps

    def seconds(self, join: float = 0) -> float:
        return sum(step.seconds(join) for step in self.steps())


def _run_in_turn(timers: Sequence[Timer], rounds: int) -> None:
    for _ in range(rounds):
        for timer in timers:
            timer.run()


def _cost_of_a_join(folder: Path) -> float:
    """What two real threads take over their simulation, on layers just large enough to share."""
    import paddle

    import paddle_ext

    layers = [paddle.nn.Sequential(paddle.nn.Linear(64, 64), paddle.nn.ReLU()) for _ in range(100)]
    x = np.ones([108, 64], "float32")
    spec = [paddle.static.InputSpec(x.shape, name="x")]
    paddle_ext.export(paddle.nn.Sequential(*layers), file := folder / "joins.pext", spec)
    real, simulated = timers = [Timer(file, x, 2, is_real) for is_real in (True, False)]
    _run_in_turn(timers, 300)
    return max(real.seconds() - simulated.seconds(), 0) / len(layers)


def _speeds(network: Network, folder: Path, join: float) -> list[float]:
    import paddle_ext

    prepare(network, ())
    paddle_ext.export(network.path("stock").parent, file := folder / "model.pext")
    x = network.example()
    timers = [Timer(file, x, threads, True) for threads in (1, 2)]
    timers += [Timer(file, x, threads, False) for threads in _CORES]
    _run_in_turn(timers, _ROUNDS)
    one, *more = (timer.seconds(join) for timer in timers)
    return [one / each for each in more]


def scaling() -> None:
    groups = {"OCR": [*OCR[:2], *PIPELINES[:4]], "others": [*CLASSIFIERS[::2], ERNIE]}
    lines = []
    with tempfile.TemporaryDirectory() as folder, harness.process() as pool:
        join = pool.submit(_cost_of_a_join, Path(folder)).result()
        for name, networks in groups.items():
            rows = [pool.submit(_speeds, each, Path(folder), join).result() for each in networks]
            rows.append([statistics.geometric_mean(column) for column in zip(*rows)])
            for label, row in zip([*networks, f"mean of {name}"], rows):
                lines.append([label, *(f"{speed:.2f}" for speed in row)])
    harness.table(
        f"Speed over one thread, with {join * 1e6:.1f} µs a worker for a fork and a join",
        ["network", "2 real", *(f"{count} simulated" for count in _CORES)],
        lines,
    )
