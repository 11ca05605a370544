"""Times engines in turn, each in a process of its own."""

from __future__ import annotations

import contextlib
import itertools
import math
import multiprocessing
import os
import statistics
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any
from unittest import mock

# Given a case, sets it up and returns the call to time, or None if it cannot run the case.
Engine = Callable[[Any], Callable[[], object]]

ROUNDS = 6
SECONDS_A_ROUND = 0.03
HOPELESS = 5  # a peer this many times behind the best peer is timed once


@contextlib.contextmanager
def process(
    threads: int = 1, as_users_run: bool = False, **environment: str
) -> Iterator[ProcessPoolExecutor]:
    """A new process in which page faults and idle spinning threads do not decide a result.

    ``as_users_run`` leaves those to their defaults.
    """
    names = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS")
    tuning = {
        "MALLOC_MMAP_THRESHOLD_": str(2**32),
        "MALLOC_TRIM_THRESHOLD_": str(2**32),
        "KMP_BLOCKTIME": "5",
    }
    settings = {
        **dict.fromkeys(names, str(threads)),
        **({} if as_users_run else tuning),
        "PYTHONWARNINGS": "ignore",
        "GLOG_minloglevel": "2",
        "PADDLE_PDX_DISABLE_MODEL_SOURCE_CHECK": "True",
        **environment,
    }
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        with mock.patch.dict(os.environ, settings):
            pool.submit(int).result()
        yield pool


def best_time(call: Callable[[], object], seconds: float = SECONDS_A_ROUND) -> float:
    call()
    best, deadline = math.inf, time.perf_counter() + seconds
    while best == math.inf or time.perf_counter() < deadline:
        start = time.perf_counter()
        call()
        best = min(best, time.perf_counter() - start)
    return best


def time_case(engine: Engine, case: Any, seconds: float = SECONDS_A_ROUND) -> float:
    call = engine(case)
    return best_time(call, seconds) if call else math.inf


def compare(
    ours: Mapping[str, Engine],
    peers: Mapping[str, Engine],
    cases: Sequence[Any],
    threads: int = 1,
    seconds: float = SECONDS_A_ROUND,
    **environment: Any,
) -> list[dict[str, float]]:
    """For each case, the best seconds of each engine. Rounds alternate, to share out any noise."""
    engines = {**ours, **peers}
    rows = [dict.fromkeys(engines, math.inf) for _ in cases]
    with contextlib.ExitStack() as stack:
        pools = {name: stack.enter_context(process(threads, **environment)) for name in engines}
        for _, (case, row) in itertools.product(range(ROUNDS), zip(cases, rows)):
            cutoff = HOPELESS * min((row[name] for name in peers), default=math.inf)
            for name, engine in engines.items():
                if name in ours or row[name] <= cutoff:
                    taken = pools[name].submit(time_case, engine, case, seconds).result()
                    row[name] = min(row[name], taken)
                    time.sleep(0.05 if threads > 1 else 0)  # until its workers stop spinning
    return rows


def extra_bytes(engine: Engine, case: Any, warm_up: Any) -> int:
    """How far one call raises the peak resident memory of a new process."""
    with process(MALLOC_MMAP_THRESHOLD_=str(2**17), MALLOC_TRIM_THRESHOLD_=str(2**17)) as pool:
        return pool.submit(_extra_bytes, engine, case, warm_up).result()


def _extra_bytes(engine: Engine, case: Any, warm_up: Any) -> int:
    engine(warm_up)()
    call = engine(case)
    with open("/proc/self/clear_refs", "w") as file:
        file.write("5")  # resets the peak
    before = memory("VmRSS")
    call()
    return memory("VmHWM") - before


def memory(field: str) -> int:
    with open("/proc/self/status") as file:
        return next(int(line.split()[1]) * 1024 for line in file if line.startswith(field))


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n### {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)


def summary(ratios: Sequence[float]) -> str:
    return f"geometric mean {statistics.geometric_mean(ratios):.2f}x, worst {min(ratios):.2f}x"


def micros(seconds: float) -> str:
    return f"{seconds * 1e6:.0f}"
