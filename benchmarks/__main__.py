"""Runs the benchmarks and prints Markdown. Leave the machine otherwise idle."""

from __future__ import annotations

import argparse
from collections.abc import Callable

from . import chart, conv, dataflow, ernie, iou, networks, py_func

SUITES: dict[str, Callable[[], dict[str, list[float]] | None]] = {
    "networks": networks.one_thread,
    "networks-two-threads": networks.two_threads,
    "other-networks": networks.other_networks,
    "networks-no-environment": networks.without_environment,
    "profile": networks.profile,
    "network-memory": networks.memory,
    "forward": conv.forward,
    "backward": conv.backward,
    "two-threads": conv.two_threads,
    "small-layers": conv.small_layers,
    "avx2": conv.avx2,
    "scaling": conv.scaling,
    "calls": conv.calls,
    "awkward-layers": conv.awkward_layers,
    "iou": iou.speed,
    "iou-memory": iou.memory,
    "py_func": py_func.cost,
    "dataflow": dataflow.throughput,
    "ernie": ernie.cost,
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument(
        "suites", nargs="*", help=f"any of {', '.join(SUITES)} (default: all but ernie)"
    )
    parser.add_argument("--chart", help="draw the speed-ups into this .svg or .png")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(SUITES):
        parser.error(f"unknown suites {sorted(unknown)}")
    ratios: dict[str, list[float]] = {}
    for name in arguments.suites or [name for name in SUITES if name != "ernie"]:
        ratios.update(SUITES[name]() or {})
    if arguments.chart and ratios:
        chart.draw(ratios, arguments.chart)


if __name__ == "__main__":
    main()
