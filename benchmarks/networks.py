"""``optimize``: whole networks beside the peers, a profile of each step, and memory."""

from __future__ import annotations

import collections
import math
import time
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from . import harness, machine
from . import network_engines as engines
from .harness import summary, table
from .network_models import (
    CLASSIFIERS,
    DENSE,
    ENCODERS,
    ERNIE,
    OCR,
    OTHER_MOBILE,
    PIPELINES,
    Network,
    prepare,
)

Times = dict[str, dict[str, float]]
_OURS = {"float32": engines.ours, "int16": engines.int16, "int8": engines.int8}
_PEERS = {
    "Paddle": engines.paddle,
    "onnxruntime": engines.onnxruntime,
    "OpenVINO float32": engines.openvino,
    "OpenVINO default": engines.openvino_default,
}
# One of ours, over the fastest of these.
_RATIOS = {
    "float32 / peers": ("float32", list(_PEERS)[:3]),
    "int16 / float32": ("int16", ["float32"]),
    "int8 / float32": ("int8", ["float32"]),
    "int16 / OpenVINO default": ("int16", ["OpenVINO default"]),
    "int8 / OpenVINO default": ("int8", ["OpenVINO default"]),
}


def _prepare(networks: Sequence[Network], precisions: tuple[str, ...] = ("float32",)) -> None:
    with harness.process() as pool:
        list(pool.map(partial(prepare, precisions=precisions), networks))


def _millis(seconds: float) -> str:
    return f"{seconds * 1e3:.1f}" if seconds < math.inf else "fails"


def _compare(
    title: str,
    networks: Sequence[Network],
    threads: int = 1,
    precisions: tuple[str, ...] = tuple(_OURS),
) -> Times:
    _prepare(networks, precisions)
    ours = {name: partial(engines.timed, _OURS[name]) for name in precisions}
    peers = {name: partial(engines.timed, engine) for name, engine in _PEERS.items()}
    rows = harness.compare(ours, peers, networks, threads, seconds=0.15, MKL_DEBUG_CPU_TYPE="5")
    speeds = {
        name: [min(row[other] for other in others) / row[own] for row in rows]
        for name, (own, others) in _RATIOS.items()
        if own in ours
    }
    lines = [
        [network, *map(_millis, row.values()), *(f"{speed:.2f}" for speed in own)]
        for network, row, *own in zip(networks, rows, *speeds.values())
    ]
    table(f"{title}, {threads} thread(s): ms, and speeds", ["network", *rows[0], *speeds], lines)
    print()
    for name, own in speeds.items():
        print(f"- {name}: {summary([speed for speed in own if speed < math.inf])}")
    return {network.name: row for network, row in zip(networks, rows)}


def main_networks() -> Times:
    return _compare("Classifiers, PP-OCRv4 and ERNIE", [*CLASSIFIERS, *OCR, ERNIE])


def two_threads() -> None:
    _compare("Classifiers, PP-OCRv4 and ERNIE", [*CLASSIFIERS, *OCR, ERNIE], 2, ("float32",))


def other_networks() -> None:
    _compare("Other networks", OTHER_MOBILE + DENSE, precisions=("float32", "int16"))


def encoders() -> None:
    _compare("Transformer encoders", ENCODERS, precisions=("float32", "int16"))


def pipelines() -> None:
    _compare("The networks of PaddleOCR's pipelines", PIPELINES, precisions=("float32",))


def _profile(network: Network) -> list[tuple[str, float, float, float]]:
    """Each step's label, multiply-adds, bytes and best seconds."""
    from paddle_ext.inference.profiling import observing

    run, runs = engines.timed(engines.ours, network), [[] for _ in range(20)]
    for steps in runs:
        with observing(steps.append):
            run()
    best = (min(same, key=lambda step: step.seconds) for same in zip(*runs))
    return [(step.label, step.multiply_adds, step.bytes, step.seconds) for step in best]


def profile(networks: Sequence[Network] = (*CLASSIFIERS, *OCR), rows: int = 12) -> None:
    """Steps by the time that they lose to their floor: the FMA peak, or a copy of their bytes."""
    _prepare(networks)
    size = 16 << 20
    peak, bandwidth = machine.peak_flops(), size / machine.seconds(machine.copy, [size])[0]
    print(f"\nPeak: {peak / 1e9:.0f} GFLOP/s, and {bandwidth / 1e9:.0f} GB/s in a 16 MiB copy")
    for network in networks:
        with harness.process() as pool:
            steps = pool.submit(_profile, network).result()
        totals = collections.defaultdict(lambda: np.zeros(5))
        for label, multiply_adds, moved, seconds in steps:
            computing, moving = 2 * multiply_adds / peak, moved / bandwidth
            totals[label] += (1, seconds, computing, moving, max(computing, moving))
        worst = sorted(totals.items(), key=lambda item: item[1][4] - item[1][1])[:rows]
        lines = [
            [
                label,
                int(count),
                f"{seconds * 1e6:.0f}",
                f"{computing / seconds:.0%}",
                f"{moving / seconds:.0%}",
                f"{(seconds - floor) * 1e6:.0f}",
            ]
            for label, (count, seconds, computing, moving, floor) in [
                *worst,
                ("all steps", sum(totals.values())),
            ]
        ]
        table(
            str(network), ["step", "times", "µs", "of FMA peak", "of bandwidth", "µs lost"], lines
        )


def _peak_memory(
    engine: Callable[[Network], engines.Run], network: Network, widths: int
) -> list[int]:
    """The process's peak after the widest input, and after as many others."""
    run, peaks = engine(network), []
    x = network.example()
    run(x)
    peaks.append(harness.memory("VmHWM"))
    for width in range(network.shape[3] - widths, network.shape[3]):
        run(np.ascontiguousarray(x[..., :width]))
    return [*peaks, harness.memory("VmHWM")]


def _seconds_to_optimise(network: Network) -> float:
    import paddle_ext

    paddle_ext.load_ops()
    start = time.perf_counter()
    paddle_ext.optimize_saved(network.path("stock").parent, network.path("float32").parent)
    return time.perf_counter() - start


def memory() -> None:
    widths = Network("PP-OCRv4 recognition", (1, 3, 48, 1032))
    networks, lines = [*CLASSIFIERS, *OCR, DENSE[1], widths], []
    _prepare(networks)
    for network in networks:
        line = [network]
        for engine in (engines.ours, engines.paddle):
            with harness.process(as_users_run=True) as pool:
                count = 1000 * (network is widths and engine is engines.ours)
                first, last = pool.submit(_peak_memory, engine, network, count).result()
            line.append(
                f"{first >> 20}" + (f", then {last >> 20} over {count} widths" if count else "")
            )
        with harness.process() as pool:
            lines.append([*line, f"{pool.submit(_seconds_to_optimise, network).result():.1f}"])
    table(
        "Peak memory of the process (MiB)",
        ["network", "ours", "Paddle", "seconds to optimise"],
        lines,
    )


def without_environment() -> None:
    """As users run: no allocator thresholds, and MKL left to choose its own code."""
    networks = [*CLASSIFIERS[:3], *OCR]
    _prepare(networks)
    rivals = {
        "ours": partial(engines.timed, engines.ours),
        "Paddle": partial(engines.timed, engines.paddle),
    }
    rows = harness.compare(rivals, {}, networks, seconds=0.15, as_users_run=True)
    lines = [[network, *map(_millis, row.values())] for network, row in zip(networks, rows)]
    table("With no environment variable set (ms)", ["network", *rivals], lines)
