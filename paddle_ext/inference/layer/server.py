"""Answers each call of an optimised Layer: from a trace that can be trusted, or else the model."""

from __future__ import annotations

import contextlib
import copy
import inspect
import os
import threading
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import paddle
from paddle.utils import flatten, map_structure

from ... import _paddle
from ..._paddle import to_numpy
from ..isolation import Failed, one_line
from ..precision.choice import Choice
from . import shells, tracing
from .calls import Call, is_tensor_like
from .freezing import frozen_copy
from .trace import Trace

# Each trace holds the weights.
_MOST_TRACES = 4


def refuse_other_devices(name: str, tensors: Sequence[Any]) -> None:
    for x in tensors:
        if isinstance(x, paddle.Tensor) and not x.place.is_cpu_place():
            raise ValueError(
                f"optimize: {name} must be on the CPU, got {x.place}; use the model itself there."
            )


def _detached(y: Any) -> Any:
    return y.detach() if isinstance(y, paddle.Tensor) else y


class Server:
    def __init__(
        self,
        model: paddle.nn.Layer,
        input_spec: Sequence[Any] | None,
        precision: str,
        samples: Sequence[Any] | None,
    ) -> None:
        own = inspect.signature(model.forward).parameters.values()
        self.signature = inspect.Signature([p.replace(annotation=p.empty) for p in own])
        self._model: paddle.nn.Layer | None = model
        self._traces: list[Trace] = []  # the most recent first
        self._failures: list[tuple[Call, str]] = []  # calls that no trace can serve, and why
        self._locks: dict[int, Any] = {}  # by process: a fork may find its parent's taken
        self._allowed: Call | None = None
        self._has_warned = False
        self._choice = Choice(precision)
        if samples:
            self._choice = tracing.calibrated(model, list(map(self._bind_sample, samples)))
        if input_spec is not None:
            self._trace_the_spec(model, self._bind(input_spec, {}))

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_locks": {}}

    def __deepcopy__(self, memo: dict[int, Any]) -> Server:
        twin = copy.copy(self)
        twin._model = None if self._model is None else frozen_copy(self._model)
        twin._traces, twin._failures = list(map(copy.copy, self._traces)), list(self._failures)
        return twin

    def _bind(self, arguments: Sequence[Any], named: dict[str, Any]) -> inspect.BoundArguments:
        bound = self.signature.bind(*arguments, **named)
        bound.apply_defaults()
        return bound

    def _bind_sample(self, sample: Any) -> inspect.BoundArguments:
        try:
            if isinstance(sample, dict) and sample.keys() <= self.signature.parameters.keys():
                return self._bind([], sample)
            is_several = isinstance(sample, (list, tuple)) and len(sample) <= len(
                self.signature.parameters
            )
            return self._bind(sample if is_several else [sample], {})
        except TypeError as error:
            raise TypeError(
                f"optimize: a sample must hold the model's arguments: {error}."
            ) from None

    def _trace_the_spec(self, model: paddle.nn.Layer, bound: inspect.BoundArguments) -> None:
        self._allowed = call = Call(bound)
        if not call.slots:
            raise ValueError(
                "optimize: the model must take a tensor, which input_spec gives as an InputSpec "
                f"or an example, got {dict(bound.arguments)!r:.80}."
            )
        given = [to_numpy(x) for x in flatten(dict(bound.arguments)) if is_tensor_like(x)]
        trace = self._try(model, call, given if len(given) == len(call.slots) else None)
        if trace and trace.is_checked:
            self._model = trace.example = None

    def checked_call(self, input_spec: Sequence[Any]) -> tuple[inspect.BoundArguments, Choice]:
        """Raises ValueError unless an export for the spec that it was given does as the model."""
        bound = self._bind(input_spec, {})
        self._trace_to_export(Call(bound))
        return bound, self._choice

    def call(self, arguments: Sequence[Any], named: dict[str, Any], owner: Any) -> Any:
        bound = self._bind(arguments, named)
        call = Call(bound)
        tensors = [x for x in flatten(dict(bound.arguments)) if is_tensor_like(x)]
        refuse_other_devices("an input", tensors)
        if self._allowed and not self._allowed.covers(call):
            raise ValueError(self._mismatch(self._allowed, call))
        with self._locks.setdefault(os.getpid(), threading.RLock()):
            if not _paddle.in_dygraph():
                return self._trace_to_export(call).add_to_graph(tensors, owner)
            if any(isinstance(x, np.ndarray) for x in tensors):
                tensors = [paddle.to_tensor(x) if isinstance(x, np.ndarray) else x for x in tensors]
                bound = call.bind(tensors)
            trace = self._trace_for(call, tensors)
            if trace and self._model is None:
                return trace.run(tensors)
            if trace:
                with contextlib.suppress(Exception):  # the model may take more sizes than its trace
                    return trace.run(tensors)
            assert self._model is not None
            with paddle.no_grad():  # on the caller's own lists and dicts, which it may change
                results = self._model(*bound.args, **bound.kwargs)
            if not trace:
                self._warn(call)
            return shells.closed(map_structure(_detached, shells.opened(results)))

    def _trace_for(self, call: Call, tensors: list[Any]) -> Trace | None:
        usable = [trace for trace in self._traces if trace.is_checked]
        if known := next((trace for trace in usable if trace.call.covers(call)), None):
            return known
        assert self._model is not None
        is_empty = any(0 in slot.shape for slot in call.slots)
        if is_empty or not call.slots or self._failure_of(call):
            return None
        example = list(map(to_numpy, tensors))
        if earlier := next((trace for trace in usable if trace.call.form == call.form), None):
            wider = call.joined(earlier.call)
            has_failed = any(
                wider.covers(failed) for failed, _ in self._failures if failed.is_open()
            )
            if not has_failed and (trace := self._try(self._model, wider, example, earlier)):
                return trace
        return self._try(self._model, call, example)

    def _try(self, model: paddle.nn.Layer, call: Call, *hints: Any) -> Trace | None:
        try:
            if not call.has_known_arguments():
                raise Failed("an argument's state cannot be read; pass plain values")
            trace = tracing.trace(model, call, self._choice, *hints)
            trace.open()
        except tracing.BadExample:  # the model will say so itself
            return None
        except Failed as failure:
            self._failures.append((call, one_line(failure)))
            return None
        others = [other for other in self._traces if not call.covers(other.call)]
        self._traces = [trace, *others][:_MOST_TRACES]
        return trace

    def _failure_of(self, call: Call) -> str | None:
        """Why such a call cannot be traced. If one fixed shape has failed, no other is tried."""
        alike = ((failed, why) for failed, why in self._failures if failed.form == call.form)
        return next((why for failed, why in alike if not failed.is_open()), None)

    def _warn(self, call: Call) -> None:
        why = self._failure_of(call)
        if why and not self._has_warned:
            self._has_warned = True
            warnings.warn(f"optimize: the model runs as it is, since {why}.", stacklevel=6)

    def _trace_to_export(self, call: Call) -> Trace:
        if trace := next((trace for trace in self._traces if trace.call.covers(call)), None):
            return trace
        if self._failures:
            raise ValueError(
                f"optimize: the model cannot be exported, since {self._failures[-1][1]}."
            )
        if self._traces:
            raise ValueError(self._mismatch(self._traces[0].call, call))
        raise ValueError(
            "optimize: to export the result, give input_spec to optimize or call it once first."
        )

    @staticmethod
    def _mismatch(allowed: Call, call: Call) -> str:
        return (
            f"optimize: the inputs must be like ({allowed}), where -1 is any size, got ({call}); "
            "give optimize an input_spec that allows them."
        )
