"""A training step, with and without ``accelerate``, beside torch.

``picodet`` needs paddledet, and the others paddleclas and torch.
"""

from __future__ import annotations

import contextlib
import functools
import math
import timeit
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from . import harness, machine, training_engines
from .network_models import Network

MOBILE = [
    Network(name, (16, 3, 224, 224))
    for name in ("MobileNetV2", "MobileNetV3_large_x1_0", "PPLCNet_x1_0")
]
DENSE = [
    Network("ResNet18", (8, 3, 224, 224)),
    Network("ResNet50", (4, 3, 224, 224)),
    Network("ConvNeXt_tiny", (2, 3, 224, 224)),
    Network("DeiT_tiny_patch16_224", (8, 3, 224, 224)),
    Network("Ernie", (8, 128)),
]
ROUNDS = 4

# Makes a step, given a case; and that function's last argument.
Engine = tuple[Callable[..., training_engines.Step], Any]

OURS = ("to_static", "dygraph")
ENGINES: dict[str, Engine] = {
    **{mode: (training_engines.classifier, mode) for mode in (*OURS, "stock")},
    "torch": (training_engines.pytorch, "plain"),
    "torch channels-last": (training_engines.pytorch, "channels-last"),
    "torch channels-last, default": (training_engines.pytorch, "channels-last"),
}
if machine.has_bfloat16():
    ENGINES["torch bfloat16"] = (training_engines.pytorch, "bfloat16")
PEERS = ("torch", "torch channels-last")
# These get the allocator's settings that suit them best. The others get no environment.
TUNED = (*PEERS, "torch bfloat16")


@functools.lru_cache(maxsize=1)
def _warm_step(make: Callable[..., training_engines.Step], *arguments: Any) -> Any:
    step = make(*arguments)
    step()
    return step


def _seconds(make: Callable[..., training_engines.Step], *arguments: Any) -> float:
    """Twice, since the threads of the engine before may still spin during the first."""
    return min(timeit.repeat(_warm_step(make, *arguments), "gc.enable()", repeat=2, number=1))


def _best_times(
    engines: Mapping[str, Engine], cases: Sequence[tuple[Any, ...]], threads: int
) -> list[dict[str, float]]:
    """Unlike ``harness.compare``, this keeps each model between rounds: a step takes seconds."""
    rows = [dict.fromkeys(engines, math.inf) for _ in cases]
    with contextlib.ExitStack() as stack:
        pools = {
            name: stack.enter_context(harness.process(threads, as_users_run=name not in TUNED))
            for name in engines
        }
        for case, row in zip(cases, rows):
            for turn in range(ROUNDS):
                for name, (make, option) in engines.items():
                    if turn == 0 or name != "stock" or row[name] < 1:  # or it takes minutes
                        seconds = pools[name].submit(_seconds, make, *case, option).result()
                        row[name] = min(row[name], seconds)
    return rows


def _beside_torch(engines: Mapping[str, Engine], threads: int) -> None:
    for networks in (MOBILE, DENSE):
        rows = _best_times(engines, [(network,) for network in networks], threads)
        ratios = {
            mode: [min(row[name] for name in PEERS) / row[mode] for row in rows] for mode in OURS
        }
        harness.table(
            f"ms for an SGD step on {threads} thread(s)",
            ["network", *engines, *(f"faster torch / {mode}" for mode in OURS)],
            [
                [network, *(f"{t * 1e3:.0f}" for t in row.values()), *(f"{r:.2f}x" for r in own)]
                for network, row, *own in zip(networks, rows, *ratios.values())
            ],
        )
        for mode, own in ratios.items():
            print(f"\n{mode}: {harness.summary(own)}")


def speed() -> None:
    _beside_torch(ENGINES, 1)


def two_threads() -> None:
    _beside_torch({name: engine for name, engine in ENGINES.items() if name != "stock"}, 2)


def validation() -> None:
    engines: dict[str, Engine] = {mode: (training_engines.validation, mode) for mode in OURS}
    networks = [*MOBILE, *DENSE]
    rows = _best_times(engines, [(network,) for network in networks], 1)
    _table_of_two("ms for a forward pass in eval()", networks, rows, "to_static", "dygraph")


def optimizers() -> None:
    engines: dict[str, Engine] = {
        mode: (training_engines.update, mode) for mode in ("dygraph", "stock")
    }
    kinds = ("SGD", "Momentum", "Adam", "AdamW")
    cases = [(network, kind) for network in (MOBILE[0], DENSE[1], DENSE[4]) for kind in kinds]
    names = [f"{kind}, {network.name}" for network, kind in cases]
    _table_of_two("ms for an optimiser's step", names, _best_times(engines, cases, 1), *engines)


def _table_of_two(
    title: str, cases: Sequence[Any], rows: Sequence[Mapping[str, float]], first: str, second: str
) -> None:
    ratios = [row[second] / row[first] for row in rows]
    lines = [
        [case, f"{row[first] * 1e3:.1f}", f"{row[second] * 1e3:.1f}", f"{ratio:.2f}x"]
        for case, row, ratio in zip(cases, rows, ratios)
    ]
    harness.table(title, ["case", first, second, "speed"], lines)
    print(f"\n{harness.summary(ratios)}")


def _peak_bytes(network: Network, mode: str) -> int:
    _warm_step(training_engines.classifier, network, mode)()
    return harness.memory("VmHWM")


def memory() -> None:
    def peak(network: Network, mode: str) -> str:
        with harness.process(as_users_run=True) as pool:
            return f"{pool.submit(_peak_bytes, network, mode).result() / 2**20:.0f}"

    modes = (*OURS, "stock")
    rows = [
        [network, *(peak(network, mode) for mode in modes)]
        for network in (*MOBILE, DENSE[1], DENSE[4])
    ]
    harness.table("Peak MiB of the process, over two steps", ["network", *modes], rows)


def picodet() -> None:
    engines: dict[str, Engine] = {
        mode: (training_engines.picodet, mode) for mode in (*OURS, "stock")
    }
    (row,) = _best_times(engines, [()], 1)
    times = [f"{seconds * 1e3:.0f}" for seconds in row.values()]
    harness.table("PicoDet-S, 8x3x320x320: ms for an SGD step", list(engines), [times])
