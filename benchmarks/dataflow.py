"""The default DataFlow engine: overlap, overhead and memory."""

from __future__ import annotations

import hashlib
import threading
import time
from collections.abc import Callable
from typing import Any

from . import harness

STAGES = 3
_BLOCK = bytes(4 << 20)


def wait(item: int) -> int:
    time.sleep(0.005)
    return item


def compute(item: int) -> int:
    hashlib.sha256(_BLOCK)  # releases the GIL
    return item


def nothing(item: int) -> int:
    return item


Case = tuple[Callable[[int], int], int]


def plain_loop(case: Case) -> Callable[[], object]:
    stage, items = case
    return lambda: [stage(item) for item in range(items) for _ in range(STAGES)]


def pipeline(case: Case) -> Callable[[], object]:
    import paddle_ext.dataflow as df

    stage, items = case
    df.finalize()
    df.init({})
    output: Any = (data := df.FlowData())
    for _ in range(STAGES):
        output = df.pyflow(stage).fnode()(output)
    graph = df.FlowGraph([output])

    def feed() -> None:
        for item in range(items):
            graph.feed({data: item})

    def run() -> None:
        threading.Thread(target=feed).start()
        for item in range(items):
            assert graph.fetch() == ([item], 0)

    return run


def throughput() -> None:
    cases: list[Case] = [(wait, 40), (compute, 60), (nothing, 2000)]
    waiting, computing, empty = harness.compare({"ours": pipeline}, {"loop": plain_loop}, cases)
    growth = harness.extra_bytes(pipeline, (nothing, 100_000), (nothing, 1000))
    print(f"\n### DataFlow, {STAGES} equal stages\n")
    print(f"- Stages that wait: {waiting['loop'] / waiting['ours']:.2f}x a plain loop")
    print(f"- Stages that compute: {computing['loop'] / computing['ours']:.2f}x a plain loop")
    print(f"- Overhead: {empty['ours'] / cases[2][1] / STAGES * 1e6:.0f} µs an item a node")
    print(f"- Peak memory rises by {growth / 1024:.0f} KiB over 100,000 items")
