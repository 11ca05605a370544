"""Draws each engine's speed against its error."""

from __future__ import annotations

import math
from collections.abc import Mapping
from statistics import geometric_mean

from . import machine
from .accuracy import Accuracy

_OURS = ("float32", "int16", "int8")


def draw(
    seconds: Mapping[str, Mapping[str, float]], accuracy: Mapping[str, Accuracy], path: str
) -> None:
    """Both hold each engine's figures on each network."""
    from matplotlib.figure import Figure

    from paddle_ext._native.settings import active_isa

    figure = Figure(figsize=(8, 4), layout="constrained")
    axes = figure.subplots()
    labels = {name: f"paddle_ext {name}" for name in _OURS}
    if "vnni" not in active_isa():
        labels["int8"] += "\n(error with VNNI; speed without)"
    for engine in next(iter(accuracy.values())):
        error = geometric_mean(row[engine][0] for row in accuracy.values())
        speeds = (row["OpenVINO float32"] / row[engine] for row in seconds.values())
        speed = geometric_mean(speed for speed in speeds if 0 < speed < math.inf)
        axes.scatter(error, speed, 60, "#1f6fd0" if engine in _OURS else "#777777")
        is_below = engine in ("OpenVINO default", "int8")  # or it may cover its neighbour's label
        axes.annotate(
            f"{labels.get(engine, engine)}: {speed:.2f}",
            (error, speed),
            (6, -4 if is_below else 4),
            textcoords="offset points",
            verticalalignment="top" if is_below else "bottom",
            fontsize=9,
        )
    axes.margins(y=0.15)
    axes.set(xscale="log", xlim=(1e-7, 20), title=f"One thread of {machine.processor()}")
    axes.set_xlabel("error against stock Paddle in float32, on pretrained networks")
    axes.set_ylabel("speed over OpenVINO in float32")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)
