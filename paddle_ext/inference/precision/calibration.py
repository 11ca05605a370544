"""Finds from a few real inputs how to balance each layer, and which cannot bear int8.

A layer's loss is estimated from its inputs. Those that lose most for the time that they would save
stay in int16: as many as it takes to bring the model's measured error on the samples within bounds.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import itertools
import math
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..._ir.nodes import IrNode, make
from ..._native.library import library
from ..._paddle import Array, configs
from ..checking import Inputs, run
from ..comparison import relative_error
from ..rewriting import rewrite
from .choice import Calibrated, Choice, Outcome
from .layers import Product, products_in

MOST_SAMPLES = 32
_MOST_ERROR = 0.025  # on the samples; other inputs lose a little more
_MOST_LOSS = 0.05**2  # of one layer, whatever the outputs show
_ROUNDS = 6
_ROWS_KEPT = 64  # of each input that a layer sees
_WATCHER = ctypes.CFUNCTYPE(
    None, ctypes.c_int64, ctypes.POINTER(ctypes.c_float), *[ctypes.c_int64] * 2
)


def listed(op: str, samples: Any) -> list[Any]:
    if (
        not isinstance(samples, Iterable)
        or isinstance(samples, (str, bytes, dict))
        or hasattr(samples, "shape")
    ):
        raise TypeError(
            f"{op}: samples must be a list, or another iterable, of inputs, each with its batch "
            f"axis, got {type(samples).__name__}."
        )
    if not (found := list(itertools.islice(samples, MOST_SAMPLES))):
        raise ValueError(f"{op}: int8 needs samples, a few real inputs, got none.")
    return found


class _Seen:
    """The inputs of one layer, as rows of channels."""

    def __init__(self, product: Product) -> None:
        self.product, self.count = product, 0
        self._sums: Any = 0
        self._rows: list[Array] = []

    def add(self, rows: Array) -> None:
        rows = rows[np.isfinite(rows).all(1)]
        self._sums += np.stack(
            [rows.sum(0, "float64"), np.einsum("rc,rc->c", rows, rows, dtype="float64")]
        )
        self.count += len(rows)
        self._rows.append(
            rows[np.random.default_rng(self.count).permutation(len(rows))[:_ROWS_KEPT]]
        )

    @functools.cached_property
    def _gains(self) -> Array:
        return self.product.gains(np.sqrt(self._sums[1] / self.count)).reshape(
            self.product.groups, -1
        )

    @functools.cached_property
    def _balanced(self) -> Array:
        """[rows, groups, inputs]"""
        return np.asarray(
            np.concatenate(self._rows, dtype="float64").reshape(-1, *self._gains.shape)
            * self._gains
        )

    def _row_steps(self) -> Array:
        """What one level of int8 is worth. A window has the widest range of some of its taps."""
        x, taps = self._balanced, math.isqrt(self.product.weights.shape[2])
        low, high = (
            pick([np.roll(pick(x, 2, initial=0), shift, 0) for shift in range(taps)], 0)
            for pick in (np.min, np.max)
        )
        return np.asarray((high - low) / 255)

    def statistics(self) -> Array:
        means = (self._sums[0] / self.count).reshape(self._gains.shape) * self._gains
        levels = means / np.maximum(self._row_steps().mean(0), 1e-60)[:, None]
        return np.stack([self._gains.ravel(), levels.clip(-255, 255).ravel()])

    def loss(self) -> float:
        """The variance that int8 adds to the outputs, over their own. Taps count as independent."""
        groups, inputs = self._gains.shape
        x, row_steps = self._balanced, self._row_steps()
        weights = self.product.weights / self._gains[..., None, None]
        column_steps = np.abs(weights).max((1, 2)) / 127
        noise = (row_steps**2).mean(0) @ (weights**2).sum((1, 2, 3))
        noise += weights.shape[2] * x.var(0).sum(1) @ (column_steps**2).sum(1)
        y = x.transpose(1, 0, 2) @ weights.reshape(groups, inputs, -1)
        return float(noise / 12 / max(y.var(1).sum() + 0.01 * (y**2).mean(1).sum(), 1e-60))

    def work(self) -> float:
        node = self.product.node
        strides = node.attributes["strides"] if node.op == "conv" else [1]
        return float(self.count * self.product.weights.size / np.prod(strides))


class _Watching:
    def __init__(self) -> None:
        self.seen: dict[bytes, _Seen] = {}

    def __call__(self, outputs: Sequence[IrNode]) -> list[Outcome]:
        for product in products_in(outputs):
            if not product.reason_to_stay_float():
                self.seen.setdefault(product.key, _Seen(product))
                x, *rest = product.node.inputs
                key = list(self.seen).index(product.key)
                product.node.inputs = [make("watch", x, key=key, axis=product.axis), *rest]
        return []

    @contextlib.contextmanager
    def gathering(self) -> Iterator[None]:
        def show(key: int, data: Any, *shape: int) -> None:
            list(self.seen.values())[key].add(np.ctypeslib.as_array(data, shape))

        library().paddle_ext_watch_networks(watcher := _WATCHER(show))
        yield
        library().paddle_ext_watch_networks(None)
        del watcher


def _outputs(graph: Path, marker: Any, samples: Sequence[Inputs]) -> list[list[Array]]:
    with tempfile.TemporaryDirectory() as folder:
        rewrite(graph, Path(folder, graph.name), marker)
        predictor = configs.open_predictor(configs.plain(Path(folder, graph.name)))
    return [run(predictor, inputs) for inputs in samples]


def calibrate(graph: Path, samples: Sequence[Inputs]) -> Choice:
    """Only in an isolated child, since it changes which kernels the process uses."""
    library().paddle_ext_insist_on_int8(True)
    with (watching := _Watching()).gathering():
        expected = _outputs(graph, watching, samples)
    seen = {key: layer for key, layer in watching.seen.items() if layer.count}
    losses = {key: layer.loss() for key, layer in seen.items()}
    bearable = [key for key in seen if losses[key] <= _MOST_LOSS]
    bearable.sort(key=lambda key: losses[key] / seen[key].work())
    totals = np.cumsum([losses[key] for key in bearable])

    def choice_of(count: int) -> Choice:
        reasons = {
            key: None if key in bearable[:count] else "int8 would lose too much" for key in seen
        }
        return Choice(
            "int8", {key: Calibrated(seen[key].statistics(), reasons[key]) for key in seen}
        )

    count = len(bearable)
    for _ in range(_ROUNDS):
        error = count and relative_error(expected, _outputs(graph, choice_of(count), samples))
        if error <= _MOST_ERROR:
            return choice_of(count)
        allowed = totals[count - 1] * max(0.9 * _MOST_ERROR / error, 0.3) ** 2
        count = int(np.searchsorted(totals, allowed))
    return choice_of(0)
