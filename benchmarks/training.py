"""A training step, with and without ``accelerate``, beside torch.

``speed``, ``two_threads`` and ``memory`` need paddleclas and torch; ``picodet`` needs paddledet.
"""

from __future__ import annotations

import contextlib
import functools
import math
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from . import harness, training_engines

NETWORKS = ("MobileNetV2", "MobileNetV3_large_x1_0", "PPLCNet_x1_0")
ROUNDS = 4
TUNED, UNTUNED = {"MKL_DEBUG_CPU_TYPE": "5"}, {"as_users_run": True}

# Makes a step, given a case; that function's last argument; and the process's settings.
Engine = tuple[Callable[..., training_engines.Step], bool, Mapping[str, Any]]

ENGINES: dict[str, Engine] = {
    "ours": (training_engines.classifier, True, TUNED),
    "stock": (training_engines.classifier, False, TUNED),
    "torch": (training_engines.pytorch, False, TUNED),
    "torch channels-last": (training_engines.pytorch, True, TUNED),
}


@functools.lru_cache(maxsize=1)
def _warm_step(make: Callable[..., training_engines.Step], *arguments: Any) -> Any:
    step = make(*arguments)
    step()
    return step


def _seconds(make: Callable[..., training_engines.Step], *arguments: Any) -> float:
    step = _warm_step(make, *arguments)
    start = time.perf_counter()
    step()
    return time.perf_counter() - start


def _best_times(
    engines: Mapping[str, Engine], cases: Sequence[tuple[Any, ...]], threads: int
) -> list[dict[str, float]]:
    """Unlike ``harness.compare``, this keeps each model between rounds: a step takes seconds."""
    rows = [dict.fromkeys(engines, math.inf) for _ in cases]
    with contextlib.ExitStack() as stack:
        pools = {
            name: stack.enter_context(harness.process(threads, **settings))
            for name, (_, _, settings) in engines.items()
        }
        for case, row in zip(cases, rows):
            for turn in range(ROUNDS):
                for name, (make, option, _) in engines.items():
                    if turn < 2 or not name.startswith("stock"):  # the slowest, by far
                        seconds = pools[name].submit(_seconds, make, *case, option).result()
                        row[name] = min(row[name], seconds)
    return rows


def _beside_torch(title: str, engines: Mapping[str, Engine], threads: int) -> None:
    rows = _best_times(engines, [(name,) for name in NETWORKS], threads)
    ratios = [min(row["torch"], row["torch channels-last"]) / row["ours"] for row in rows]
    harness.table(
        f"{title}: ms for an SGD step at batch {training_engines.BATCH}",
        ["network", *engines, "faster torch / ours"],
        [
            [name, *(f"{seconds * 1e3:.0f}" for seconds in row.values()), f"{ratio:.2f}x"]
            for name, row, ratio in zip(NETWORKS, rows, ratios)
        ],
    )
    print(f"\n{harness.summary(ratios)}")


def speed() -> None:
    untuned = {
        f"{name}, no environment": (training_engines.classifier, name == "ours", UNTUNED)
        for name in ("ours", "stock")
    }
    _beside_torch("One thread", {**ENGINES, **untuned}, 1)


def two_threads() -> None:
    _beside_torch("Two threads", ENGINES, 2)


def _peak_bytes(name: str, accelerated: bool) -> int:
    _warm_step(training_engines.classifier, name, accelerated)()
    return harness.memory("VmHWM")


def memory() -> None:
    def peak(name: str, accelerated: bool) -> str:
        with harness.process(as_users_run=True, MKL_DEBUG_CPU_TYPE="5") as pool:
            return f"{pool.submit(_peak_bytes, name, accelerated).result() / 2**20:.0f}"

    rows = [[name, peak(name, True), peak(name, False)] for name in NETWORKS]
    harness.table("Peak MiB of the process, over two steps", ["network", "ours", "stock"], rows)


def picodet() -> None:
    engines: dict[str, Engine] = {
        f"{name}{suffix}": (training_engines.picodet, name == "ours", settings)
        for suffix, settings in (("", TUNED), (", no environment", UNTUNED))
        for name in ("ours", "stock")
    }
    (row,) = _best_times(engines, [()], 1)
    times = [f"{seconds * 1e3:.0f}" for seconds in row.values()]
    harness.table("PicoDet-S, 8x3x320x320: ms for an SGD step", list(engines), [times])
