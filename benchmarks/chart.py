"""Draws whole networks beside their peers."""

from __future__ import annotations

import math
from collections.abc import Mapping

_LABELS = {"ours": "paddle_ext.optimize", "Paddle": "Paddle's default predictor"}
_COLOURS = {"ours": "#1f6fd0", "Paddle": "#c9c9c9", "onnxruntime": "#8f8f8f", "OpenVINO": "#555555"}


def draw(seconds: Mapping[str, Mapping[str, float]], path: str) -> None:
    """``seconds`` holds each engine's time on each network."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.4), layout="constrained")
    axes = figure.subplots()
    for slot, (engine, colour) in enumerate(_COLOURS.items()):
        places = [index + (slot - 1.5) / 5 for index in range(len(seconds))]
        speeds = [
            min(t for name, t in row.items() if name != "ours") / row[engine]
            for row in seconds.values()
        ]
        bars = axes.bar(places, speeds, 0.19, color=colour, label=_LABELS.get(engine, engine))
        labels = [
            f"{speed:.2f}" if engine == "ours" else "" if math.isfinite(row[engine]) else "fails"
            for speed, row in zip(speeds, seconds.values())
        ]
        axes.bar_label(bars, labels, fontsize=8, rotation=0 if engine == "ours" else 90)
    axes.axhline(1, color="0.4", linewidth=0.6, linestyle=":")
    names = [name.replace("_", " ").replace(" x1 0", "").replace(" ", "\n") for name in seconds]
    axes.set_xticks(range(len(seconds)), names, fontsize=8)
    axes.set_ylabel("speed over the fastest peer")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(ncols=4, loc="outside upper center", frameon=False)
    figure.savefig(path, dpi=110)
