"""Runs one of Paddle's ops in dygraph as a graph of our runtime, by the rules that regions use."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ... import _paddle
from ..._ir.cutting import input_node
from ..._ir.nodes import IrNode, Unsupported, extents, in_order, tensor
from ..._ir.ops.operands import need
from ..._ir.text import write
from ..._native.op import Op
from ..._paddle import Tensor
from .. import ops
from ..regions.builders import zeros
from ..regions.definition import number_of
from ..regions.fusion import fused
from ..regions.gradients import gradients, is_differentiable

# Below this many numbers, Paddle's slow kernel still ends sooner than our slower dispatch.
LEAST_COUNT = 8192
# The runtime never frees a graph, and a setting, such as a resize's size, may be new at every call.
_MOST_FORMS = 1024
# These take their op's input first, only for its shape.
_BLIND = (
    "average_pool_grad",
    "adaptive_average_pool_grad",
    "resize_nearest_grad",
    "resize_bilinear_grad",
)
_OPS = {kept: Op(f"paddle_ext_single_keeping_{kept}") for kept in ("inputs", "output", "nothing")}


class _Operand(NamedTuple):
    """Stands for a tensor among a call's arguments."""

    shape: tuple[int, ...]  # with -1 for any size
    is_trained: bool


class _Form(NamedTuple):
    op: Op
    graphs: list[int]
    wanted: list[int]


class Single:
    """A handler. ``build`` takes the op's arguments, with IR nodes for tensors, and gives a node.

    ``work`` takes the tensors, and gives the count of numbers that Paddle would go through.
    """

    def __init__(self, build: Callable[..., Any], work: Callable[..., int] | None = None) -> None:
        self._build, self._work = build, work or (lambda *tensors: max(map(ops.count, tensors)))
        self._forms: dict[Hashable, _Form | None] = {}

    def __call__(self, stock: Any, *arguments: Any, **options: Any) -> Any:
        tensors = _tensors_among([*arguments, *options.values()])
        if not tensors or self._work(*tensors) < LEAST_COUNT:
            return None
        y = self.run(tensors, arguments, options) if ops.take(*tensors) else None
        if y is None and stock:
            return ops.without_views(tensors, lambda: stock(*arguments, **options))
        return y

    def run(self, tensors: list[Tensor], arguments: Any, options: dict[str, Any]) -> Any:
        """Most rules take any sizes. The others are given the real ones."""
        form = self._form(arguments, options, False) or self._form(arguments, options, True)
        if not form:
            return None
        shapes = [n for x in tensors for n in (len(x.shape), *x.shape)]
        attributes = {"graphs": form.graphs, "shapes": shapes, "gradients": form.wanted}
        try:
            return ops.run(form.op, tensors, attributes)[0]
        except ValueError:  # Paddle then reports the mistake in its own words
            return None

    def _form(self, arguments: Any, options: dict[str, Any], has_sizes: bool) -> _Form | None:
        call = _described((*arguments, *options.values()), has_sizes)
        key = call, *options
        try:
            return self._forms[key]
        except TypeError:  # an argument, such as an array, cannot be a key
            return None
        except KeyError:
            if len(self._forms) >= _MOST_FORMS:
                return None
        self._forms[key] = form = self._defined(call, list(options))
        return form

    def _defined(self, call: Sequence[Any], names: Sequence[str]) -> _Form | None:
        inputs: dict[IrNode, bool] = {}

        def with_nodes(item: Any) -> Any:
            if isinstance(item, _Operand):
                x = input_node(len(item.shape), shape=item.shape)
                inputs[x] = item.is_trained
                return x
            return [with_nodes(part) for part in item] if isinstance(item, tuple) else item

        values, count = with_nodes(call), len(call) - len(names)
        try:
            y = tensor(self._build(*values[:count], **dict(zip(names, values[count:]))))
            return _define(inputs, *fused([y], {x for x, trains in inputs.items() if trains}))
        except (Unsupported, TypeError, ValueError, IndexError):
            # Unlike a graph's, these arguments have not been through Paddle's checks.
            return None


def _tensors_among(items: Sequence[Any]) -> list[Tensor]:
    found = []
    for item in items:
        if isinstance(item, _paddle.EagerTensor):
            found.append(item)
        elif isinstance(item, (list, tuple)):
            found += _tensors_among(item)
    return found


def _described(item: Any, has_sizes: bool) -> Any:
    if isinstance(item, _paddle.EagerTensor):
        shape = tuple(item.shape) if has_sizes else (-1,) * len(item.shape)
        return _Operand(shape, ops.is_recorded(item))
    if isinstance(item, (list, tuple)):
        return tuple([_described(part, has_sizes) for part in item])
    return item


def _define(inputs: dict[IrNode, bool], y: IrNode) -> _Form:
    """The three graphs of custom_ops/ops/training/single.h."""
    need(y.dtype == "float32" and all(map(is_differentiable, in_order([y]))), "it has no gradient")
    sources, trained = list(inputs), [x for x, is_trained in inputs.items() if is_trained]
    forward = number_of(*write(sources, [y]))
    if not trained:
        return _Form(_OPS["nothing"], [forward, -1, -1], [])

    result, dy = input_node(y.ndim), input_node(y.ndim)
    first: list[Any] = gradients([y], [dy], trained)
    need(all(first), "an input has no gradient")
    if not _reads(first, sources, given=None):
        name, kept = "nothing", []
    elif _reads(first, sources, given=y):
        name, kept = "inputs", sources
    else:
        name, kept, result = "output", [y], y
        y.op, y.inputs, y.attributes = "input", [], dy.attributes
    given = [*sources, result, dy]
    graphs = [forward, number_of(*write(given, first)), _second_order(given, kept, first)]
    return _Form(_OPS[name], graphs, [sources.index(x) for x in trained])


def _reads(roots: Sequence[IrNode], sources: Sequence[IrNode], given: IrNode | None) -> bool:
    """Whether the roots need the numbers of a source, and not just its shape."""

    def read_by(node: IrNode) -> list[IrNode]:
        return [] if node is given or node.op == "extent" else node.inputs[node.op in _BLIND :]

    return not set(sources).isdisjoint(in_order(roots, read_by))


def _second_order(given: list[IrNode], kept: list[IrNode], first: list[IrNode]) -> int:
    seeds, reached = [input_node(dx.ndim) for dx in first], [*kept, given[-1]]
    try:
        found = gradients(first, seeds, reached)
    except Unsupported:
        return -1
    outputs = [each or zeros(extents(x)) for each, x in zip(found, reached)]
    return number_of(*write([*given, *seeds], outputs))


def broadcast_count(*tensors: Tensor) -> int:
    counts = list(map(ops.count, tensors))
    if len(tensors) != 2 or max(counts) >= LEAST_COUNT or counts[0] * counts[1] < LEAST_COUNT:
        return max(counts)
    pairs = zip(*([1] * (8 - len(x.shape)) + x.shape for x in tensors))
    return int(np.prod([max(pair) for pair in pairs]))
