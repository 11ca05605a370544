"""One way of calling a Layer, exported, optimised and loaded again."""

from __future__ import annotations

import inspect
import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import paddle
from paddle.static import InputSpec
from paddle.utils import flatten, map_structure, pack_sequence_as

from .. import _paddle
from .saved import optimize_saved

_TENSOR = object()  # marks a tensor's place in a structure


def is_tensor_like(x: Any) -> bool:
    return isinstance(x, (paddle.Tensor, np.ndarray)) or _paddle.is_graph_value(x)


def _spec_of(x: Any) -> Any:
    return InputSpec(list(x.shape), _paddle.dtype_name(x.dtype)) if is_tensor_like(x) else x


def _filled(structure: Any, tensors: Sequence[Any]) -> Any:
    """Puts the tensors, in order, where a structure has specs or marks."""
    rest = iter(tensors)
    leaves = [
        next(rest) if x is _TENSOR or isinstance(x, InputSpec) else x for x in flatten(structure)
    ]
    return pack_sequence_as(structure, leaves)


class _WithFlatTensors(paddle.nn.Layer):
    """The model as a function from one list of tensors to another. It notes its outputs' form."""

    def __init__(self, model: paddle.nn.Layer, call: inspect.BoundArguments) -> None:
        super().__init__()
        self.model, self.call = model, call
        self.eval()

    def forward(self, tensors: list[Any]) -> list[Any]:
        call = _unpack(self, tensors)
        return _pack(self, self.model(*call.args, **call.kwargs))  # type: ignore[no-any-return]


@paddle.jit.not_to_static
def _unpack(layer: _WithFlatTensors, tensors: list[Any]) -> inspect.BoundArguments:
    return inspect.BoundArguments(layer.call.signature, _filled(layer.call.arguments, tensors))


@paddle.jit.not_to_static
def _pack(layer: _WithFlatTensors, outputs: Any) -> list[Any]:
    layer.outputs = map_structure(lambda y: _TENSOR if is_tensor_like(y) else y, outputs)
    # Exporting would merge an output that comes twice, or that is an input.
    return [paddle.assign(y) for y in flatten(outputs) if is_tensor_like(y)]


class Trace:
    def __init__(self, model: paddle.nn.Layer, call: inspect.BoundArguments) -> None:
        """``call`` holds examples, or specs."""
        self.form = self.form_of(call)
        self.specs = map_structure(_spec_of, call.arguments)
        self._inputs = [x for x in flatten(self.specs) if isinstance(x, InputSpec)]
        flat = _WithFlatTensors(model, inspect.BoundArguments(call.signature, self.specs))
        named = [
            InputSpec(x.shape, x.dtype, f"input_{i}", True) for i, x in enumerate(self._inputs)
        ]
        with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Paddle's advice is about files that nobody sees
            paddle.jit.save(
                flat, str(Path(folder, "stock", "model")), [named], skip_prune_program=True
            )
            optimize_saved(Path(folder, "stock"), Path(folder, "fast"))
            self.graph = paddle.jit.load(str(Path(folder, "fast", "model")))
        self._outputs = flat.outputs
        self.graph.eval()
        for parameter in self.graph.parameters():
            parameter.stop_gradient = True

    @staticmethod
    def form_of(call: inspect.BoundArguments) -> Any:
        """All that a trace depends on but the tensors' sizes."""

        def form(x: Any) -> Any:
            is_tensor = is_tensor_like(x) or isinstance(x, InputSpec)
            return (len(x.shape), _paddle.dtype_name(x.dtype)) if is_tensor else (type(x), x)

        return map_structure(form, call.arguments)

    def takes(self, tensors: Sequence[Any]) -> bool:
        return all(
            n in (-1, m)
            for spec, x in zip(self._inputs, tensors)
            for n, m in zip(spec.shape, x.shape)
        )

    def widened(self, call: inspect.BoundArguments) -> inspect.BoundArguments:
        """Specs that allow this trace's sizes and the call's."""

        def wider(spec: Any, x: Any) -> Any:
            if not isinstance(spec, InputSpec):
                return spec
            return InputSpec([n if n == m else -1 for n, m in zip(spec.shape, x.shape)], spec.dtype)

        return inspect.BoundArguments(
            call.signature, map_structure(wider, self.specs, call.arguments)
        )

    def run(self, tensors: Sequence[Any]) -> Any:
        inputs = [paddle.to_tensor(x) if isinstance(x, np.ndarray) else x for x in tensors]
        with paddle.no_grad():
            results = flatten(self.graph(*inputs))
        for result in results:
            result.stop_gradient = True
        return _filled(self._outputs, results)
