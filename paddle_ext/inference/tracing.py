"""One way of calling a Layer, exported, optimised and loaded again."""

from __future__ import annotations

import inspect
import tempfile
import warnings
from collections.abc import Sequence
from enum import Enum
from numbers import Number
from pathlib import Path
from typing import Any

import numpy as np
import paddle
from paddle.static import InputSpec
from paddle.utils import flatten, map_structure, pack_sequence_as

from .. import _paddle
from .._paddle.saved_models import SavedModel
from .checking import TOLERANCE, difference, made_up
from .files import find_graph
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


def _with_noise(x: Any) -> Any:
    """Zeros, which warm-up calls pass, would hide a difference."""
    array = np.array(x)
    is_float = np.issubdtype(array.dtype, np.floating)
    return made_up(array.shape, array.dtype) if is_float else array


def _outline(folder: Path) -> list[tuple[str, int, int]]:
    """The ops of an exported model, without their sizes."""
    blocks = SavedModel(find_graph(folder)).graph.blocks
    return [(node.type, len(node.inputs), len(node.outputs)) for block in blocks for node in block]


def _form(x: Any) -> Any:
    if is_tensor_like(x) or isinstance(x, InputSpec):
        return len(x.shape), _paddle.dtype_name(x.dtype)
    if isinstance(x, dict):  # a model may read it in order
        return dict, [(key, _form(value)) for key, value in x.items()]
    if isinstance(x, (list, tuple)):
        return type(x), [_form(each) for each in x]
    return type(x), repr(x), x  # an object that its caller has changed still equals itself


def _check_outputs(outputs: Any) -> None:
    for y in flatten(outputs):
        if not (y is _TENSOR or y is None or isinstance(y, (Number, str, bytes, Enum))):
            raise TypeError(
                "optimize: the model must return tensors, numbers and text, alone or in lists, "
                f"tuples and dicts, got a {type(y).__name__}."
            )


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
        self.form, self._signature = self.form_of(call), call.signature
        self.specs = map_structure(_spec_of, call.arguments)
        self._inputs = [x for x in flatten(self.specs) if isinstance(x, InputSpec)]
        if not self._inputs:
            raise ValueError(
                "optimize: the model must take a tensor, which input_spec gives as an InputSpec "
                f"or an example, got {dict(call.arguments)!r:.80}."
            )
        examples = [x for x in flatten(call.arguments) if is_tensor_like(x)]
        # Inputs on which this trace is known to be right.
        self._probes = [list(map(_with_noise, examples))] if examples else []
        flat = _WithFlatTensors(model, inspect.BoundArguments(call.signature, self.specs))
        named = [
            InputSpec(x.shape, x.dtype, f"input_{i}", True) for i, x in enumerate(self._inputs)
        ]
        with (
            _paddle.BUILDING_A_GRAPH,
            tempfile.TemporaryDirectory() as folder,
            warnings.catch_warnings(),
        ):
            warnings.simplefilter("ignore")  # Paddle's advice is about files that nobody sees
            paddle.jit.save(
                flat, str(Path(folder, "stock", "model")), [named], skip_prune_program=True
            )
            _check_outputs(flat.outputs)
            self._outline = _outline(Path(folder, "stock"))
            optimize_saved(Path(folder, "stock"), Path(folder, "fast"))
            self.graph = paddle.jit.load(str(Path(folder, "fast", "model")))
        self._outputs = flat.outputs
        self.graph.eval()
        for parameter in self.graph.parameters():
            parameter.stop_gradient = True

    @staticmethod
    def form_of(call: inspect.BoundArguments) -> Any:
        """All that a trace depends on but the tensors' sizes."""
        return _form(call.arguments)

    def takes(self, tensors: Sequence[Any]) -> bool:
        return all(
            n in (-1, m)
            for spec, x in zip(self._inputs, tensors)
            for n, m in zip(spec.shape, x.shape)
        )

    def covers(self, other: Trace) -> bool:
        return bool(self.form == other.form) and self.takes(other._inputs)

    def widened(self, model: paddle.nn.Layer, other: Trace) -> Trace | None:
        """A trace for both traces' sizes and any other, if one can be trusted.

        A model that loops over a size can hang or abort Paddle's export, so the two must have the
        same ops. Code that the export does not convert reads an open size as -1, so the result
        must agree with each trace on its own sizes.
        """
        if self._outline != other._outline:
            return None
        specs = [
            InputSpec([n if n == m else -1 for n, m in zip(x.shape, y.shape)], x.dtype)
            for x, y in zip(self._inputs, other._inputs)
        ]
        try:
            wider = Trace(
                model, inspect.BoundArguments(self._signature, _filled(self.specs, specs))
            )
            agrees = wider._agrees_with(self) and wider._agrees_with(other)
        except Exception:  # the model needs to know its sizes
            return None
        wider._outline, wider._probes = self._outline, self._probes + other._probes
        return wider if agrees else None

    def _agrees_with(self, other: Trace) -> bool:
        return self._outputs == other._outputs and all(
            difference(expected.numpy(), result.numpy()) <= TOLERANCE
            for probe in other._probes
            for expected, result in zip(other._results(probe), self._results(probe))
        )

    def run(self, tensors: Sequence[Any]) -> Any:
        return _filled(self._outputs, self._results(tensors))

    def _results(self, tensors: Sequence[Any]) -> list[Any]:
        inputs = [paddle.to_tensor(x) if isinstance(x, np.ndarray) else x for x in tensors]
        with paddle.no_grad():
            results = flatten(self.graph(*inputs))
        for result in results:
            result.stop_gradient = True
        return list(results)
