"""Draws each case's speed-up over its fastest peer."""

from __future__ import annotations

import statistics
from collections.abc import Mapping, Sequence


def draw(ratios: Mapping[str, Sequence[float]], path: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 2.4), layout="constrained")
    axes = figure.subplots()
    for row, values in enumerate(ratios.values()):
        mean = statistics.geometric_mean(values)
        axes.scatter(values, [row] * len(values), alpha=0.45, color="C0", linewidths=0)
        axes.plot([mean, mean], [row - 0.2, row + 0.2], color="black")
        axes.annotate(f"{mean:.1f}x", (mean, row - 0.24), ha="center")
    axes.axvline(1, color="0.6", linestyle=":")
    axes.set(xscale="log", ylim=(len(ratios) - 0.5, -0.6))
    axes.set_xlabel("speed over the fastest peer (a dot a case; the bar is the geometric mean)")
    axes.set_yticks(range(len(ratios)), list(ratios))
    axes.set_xticks([0.5, 1, 2, 5, 10, 20], ["0.5x", "1x", "2x", "5x", "10x", "20x"])
    figure.savefig(path)
