"""Swaps our ops into the graphs with which ``to_static`` trains an accelerated model."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import Any

import paddle

from .._paddle import Tensor, overrides
from .._paddle.pir import PirGraph
from .._paddle.training_graphs import before_each_backward_pass
from .regions.replacing import replace_regions

_layers: weakref.WeakSet[paddle.nn.Layer] = weakref.WeakSet()


def enrol(layer: paddle.nn.Layer) -> None:
    _layers.add(layer)
    before_each_backward_pass(_swap_if_accelerated)


def _swap_if_accelerated(program: Any, parameters: Sequence[Tensor]) -> None:
    read = set(map(id, parameters))
    if any(overrides.override_of(layer) and id(layer.weight) in read for layer in _layers):
        replace_regions(PirGraph(program))
