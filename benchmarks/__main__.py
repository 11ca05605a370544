"""Runs the benchmarks and prints Markdown. Leave the machine otherwise idle."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from typing import Any

from . import (
    accuracy,
    chart,
    conv,
    cores,
    dataflow,
    ernie,
    iou,
    machine,
    networks,
    ocr_page,
    plain_ops,
    py_func,
    rotated,
    startup,
    tables,
    trainers,
    training,
)

SUITES: dict[str, Callable[[], Any]] = {
    "networks": networks.main_networks,
    "networks-two-threads": networks.two_threads,
    "other-networks": networks.other_networks,
    "encoders": networks.encoders,
    "pipelines": networks.pipelines,
    "cores": cores.scaling,
    "networks-no-environment": networks.without_environment,
    "accuracy": accuracy.table,
    "profile": networks.profile,
    "plain-ops": plain_ops.speed,
    "network-memory": networks.memory,
    "ocr-page": ocr_page.speed,
    "tables": tables.speed,
    "startup": startup.cost,
    "a4-page": startup.a4_page,
    "run-startup": startup.under_run,
    "training": training.speed,
    "training-two-threads": training.two_threads,
    "training-memory": training.memory,
    "validation": training.validation,
    "optimizers": training.optimizers,
    "forward": conv.forward,
    "backward": conv.backward,
    "hard-layers": conv.hard_layers,
    "two-threads": conv.two_threads,
    "small-layers": conv.small_layers,
    "avx2": conv.avx2,
    "scaling": conv.scaling,
    "calls": conv.calls,
    "awkward-layers": conv.awkward_layers,
    "iou": iou.speed,
    "iou-memory": iou.memory,
    "rotated-iou": rotated.iou,
    "nms": rotated.nms,
    "nms-growth": rotated.nms_growth,
    "py_func": py_func.cost,
    "dataflow": dataflow.throughput,
}
# These need packages that do not install beside the others.
APART = {
    "picodet": training.picodet,
    "trainers": trainers.speed,
    "ernie": ernie.cost,
    "ernie-memory": ernie.memory,
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    suites = {**SUITES, **APART}
    parser.add_argument(
        "suites", nargs="*", help=f"by default {', '.join(SUITES)}; also {', '.join(APART)}"
    )
    parser.add_argument("--chart", help="draw speed against error into this .svg or .png")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(suites):
        parser.error(f"unknown suites {sorted(unknown)}")
    names = arguments.suites or SUITES
    if arguments.chart and not {"networks", "accuracy"} <= set(names):
        parser.error("--chart needs the suites networks and accuracy")
    print(f"Processor: {machine.processor()}")
    results = {name: suites[name]() for name in names}
    if arguments.chart:
        chart.draw(results["networks"], results["accuracy"], arguments.chart)


if __name__ == "__main__":
    main()
