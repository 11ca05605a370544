"""``optimize``."""

from __future__ import annotations

import copy
import inspect
import threading
import types
import weakref
from collections.abc import Sequence
from typing import Any, NoReturn

import paddle
from paddle.static import InputSpec
from paddle.utils import flatten

from .. import _paddle
from .._native.library import library
from .._paddle import overrides
from .._paddle.saved_models import UNSTORED
from .tracing import Trace, is_tensor_like

# Each trace holds the weights.
_MOST_TRACES = 4


def optimize(model: paddle.nn.Layer, input_spec: Sequence[Any] | None = None) -> paddle.nn.Layer:
    """Returns a frozen copy of ``model`` for serving on a CPU. The model itself is untouched.

    The copy takes the same arguments and gives the outputs of ``model.eval()`` in the same
    structure, up to rounding. It has no gradients, and ``paddle.jit.save`` can export it.

    Args:
        model: Any Layer that ``paddle.jit.save`` can export.
        input_spec: An ``InputSpec`` or an example for each argument; None marks a size that varies.
            Without it the copy is made on the first call, and made again when a size first changes.
    """
    if not isinstance(model, paddle.nn.Layer):
        raise TypeError(
            f"optimize: model must be a paddle.nn.Layer, got {type(model).__name__}; "
            "optimize_saved takes an exported model."
        )
    if _paddle.is_loaded_layer(model):
        raise TypeError(
            "optimize: model came from paddle.jit.load; give its files to optimize_saved."
        )
    if input_spec is not None and not isinstance(input_spec, (list, tuple)):
        raise TypeError(
            f"optimize: input_spec must be a list, one entry an argument, got {input_spec!r}."
        )
    _refuse_other_devices("model's parameters", model.parameters())
    return OptimizedLayer(_frozen_copy(model), input_spec)


def _frozen_copy(model: paddle.nn.Layer) -> paddle.nn.Layer:
    frozen = overrides.restore(copy.deepcopy(model))
    for layer in frozen.sublayers(include_self=True):
        if plain := getattr(layer.forward, "dygraph_function", None):  # under to_static
            layer.forward = plain
    for original, copied in zip(model.buffers(), frozen.buffers()):
        if original.name.endswith(UNSTORED):  # Paddle 2.6 goes by the ending, which a copy loses
            copied.name += UNSTORED
    frozen.eval()
    return frozen


def _refuse_other_devices(name: str, tensors: Sequence[Any]) -> None:
    for x in tensors:
        if isinstance(x, paddle.Tensor) and not x.place.is_cpu_place():
            raise ValueError(
                f"optimize: {name} must be on the CPU, got {x.place}; use the model itself there."
            )


class OptimizedLayer(paddle.nn.Layer):
    def __init__(self, model: paddle.nn.Layer, input_spec: Sequence[Any] | None) -> None:
        super().__init__()
        self._traces: list[Trace] = []  # the most recent first
        self._lock = threading.Lock()
        self._signature = inspect.signature(model.forward)
        self.graphs = paddle.nn.LayerList()
        # Not a sublayer, since its parameters are no part of this one's state.
        object.__setattr__(self, "_model", None if input_spec is not None else model)
        self.forward = types.MethodType(_forward_like(self._signature), self)
        self.eval()
        if input_spec is not None:
            self._remember(Trace(model, self._bind(input_spec, {})))
        weakref.finalize(self, _release, self._traces, self.graphs).atexit = False

    def __getstate__(self) -> NoReturn:
        raise TypeError(
            "optimize: an optimised model cannot be copied, pickled or optimised again; "
            "use the original for that, or export this one with paddle.jit.save."
        )

    def _bind(self, arguments: Sequence[Any], named: dict[str, Any]) -> inspect.BoundArguments:
        call = self._signature.bind(*arguments, **named)
        call.apply_defaults()
        return call

    def _remember(self, trace: Trace) -> Trace:
        others = [other for other in self._traces if not trace.covers(other)]
        self._traces[:] = [trace, *others][:_MOST_TRACES]
        del self.graphs[:]
        self.graphs.extend([t.graph for t in self._traces])
        return trace

    def _run(self, arguments: Sequence[Any], named: dict[str, Any]) -> Any:
        call = self._bind(arguments, named)
        tensors = [x for x in flatten(call.arguments) if is_tensor_like(x)]
        _refuse_other_devices("an input", tensors)
        with self._lock:  # a loaded graph has one set of variables
            return self._trace_for(call, tensors).run(tensors)

    def _trace_for(self, call: inspect.BoundArguments, tensors: list[Any]) -> Trace:
        form = Trace.form_of(call)
        similar = [trace for trace in self._traces if trace.form == form]
        if known := next((trace for trace in similar if trace.takes(tensors)), None):
            return known
        if self._model is None or not _paddle.in_dygraph():
            raise ValueError(self._mismatch(call))
        exact = Trace(self._model, call)
        wider = exact.widened(self._model, similar[0]) if similar else None
        return self._remember(wider or exact)

    def _mismatch(self, call: inspect.BoundArguments) -> str:
        def described(arguments: Any) -> str:
            return ", ".join(
                f"{_paddle.dtype_name(x.dtype)} {list(x.shape)}"
                if is_tensor_like(x) or isinstance(x, InputSpec)
                else f"{x!r:.40}"
                for x in flatten(arguments)
            )

        if not self._traces:
            return (
                "optimize: to export the result, give input_spec to optimize or call it once first."
            )
        return (
            f"optimize: the inputs must be like ({described(self._traces[0].specs)}), "
            f"where -1 is any size, got ({described(call.arguments)}); "
            "give optimize an input_spec that allows them."
        )


def _forward_like(signature: inspect.Signature) -> Any:
    """``paddle.jit.save`` names a model's inputs after the parameters of its forward."""

    def forward(self: OptimizedLayer, *arguments: Any, **named: Any) -> Any:
        return self._run(arguments, named)

    own = inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY)
    forward.__signature__ = signature.replace(parameters=[own, *signature.parameters.values()])  # type: ignore[attr-defined]
    return paddle.jit.not_to_static(forward)


def _release(traces: list[Trace], graphs: paddle.nn.LayerList) -> None:
    traces.clear()
    del graphs[:]
    library().paddle_ext_trim_networks()
