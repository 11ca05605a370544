"""Compares a step of a graph with the same step in dygraph, and undoes both."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import paddle

from ... import _paddle
from ..._paddle import Array, Tensor
from ..._paddle.snapshots import (
    Snapshot,
    TakesAStep,
    pre_hooks_of,
    stopping_at_steps,
    undoing_pythons_draws,
)
from ..._paddle.static_functions import Converted

_TOLERANCE = 1e-3  # of a tensor's norm
_CANCELLED = 1e-5  # of the largest norm of its kind; a bias before a norm has only noise
# Some steps magnify rounding, as through a norm of two samples or a tie in an assigner. A
# difference counts only if it is several times what a nudge of this size makes in dygraph itself.
# One number can move little by chance, so there are a few tries.
_NUDGE, _MARGIN, _MOST_NUDGES = 1e-5, 4, 4

_WRONGLY_CONVERTED = {"WeightNorm": "weight_norm", "SpectralNorm": "spectral_norm"}

# What a step gave: for each kind, such as "the gradient of", arrays by their names.
Outcome = dict[str, dict[str, Array]]


class Unchecked(Exception):
    """There is nothing to compare the graph with."""


class Unsettled(Exception):
    """The call sets something up, such as a cache, which a graph would not. Its next will not."""


def find_fault(
    function: Converted,
    in_graph: Callable[..., Any],
    roots: Sequence[Any],
    arguments: Any,
    options: dict[str, Any],
) -> str | None:
    """How the graph differs from dygraph, if it does."""
    if paddle.get_device() != "cpu" and paddle.distributed.get_world_size() > 1:
        raise Unchecked("a trial on one card would leave the others waiting")
    trials = _Trials(roots, function.dygraph_function, arguments, options)

    def in_dygraph(*arguments: Any, **options: Any) -> Any:
        try:
            with stopping_at_steps():
                return function.in_dygraph(*arguments, **options)
        except Exception as error:  # a wrong input, which the graph will report too
            raise Unchecked(f"it fails in dygraph: {error}") from error

    try:
        return _compare(trials, in_dygraph, in_graph, function.is_full_graph)
    except (Unchecked, Unsettled):
        raise
    except TakesAStep:
        return "it runs a backward pass or an optimiser itself, which no trial could undo"
    except Exception as error:
        return f"a trial step raises {_in_one_line(error)}{trials.suspects()}"


def _in_one_line(error: Exception) -> str:
    """Paddle puts a traceback before the message, and a hint after it."""
    lines = [line.strip() for line in str(error).splitlines() if "[Hint" not in line]
    return f"{type(error).__name__} ({next(filter(None, reversed(lines)), '')})"


def _compare(
    trials: _Trials,
    in_dygraph: Callable[..., Any],
    in_graph: Callable[..., Any],
    is_full_graph: bool,
) -> str | None:
    with undoing_pythons_draws() as draws:
        expected, changes = trials.run(in_dygraph)
    if draws:
        return f"it calls {draws[0]}, and a graph would keep the first number that it drew"
    if is_full_graph and changes:  # which runs the model's Python only as it is traced
        if again := trials.run(in_dygraph, calls=2)[1]:
            return f"it changes {again[0]} at every call, and a graph would not{trials.suspects()}"
        raise Unsettled(changes[0])
    found, _ = trials.run(in_graph)
    if len(found["output"]) != len(expected["output"]):
        return f"it gives {len(found['output'])} outputs in place of {len(expected['output'])}"
    differences = _differences(found, expected)
    for seed in range(_MOST_NUDGES if differences else 0):
        nudged, _ = trials.run(in_dygraph, nudge=seed)
        differences = [each for each in differences if not each.is_explained_by(nudged, expected)]
        if not differences:
            break
    if differences:
        return f"{differences[0]}{trials.suspects()}"
    return None


class _Trials:
    def __init__(
        self, roots: Sequence[Any], function: Any, arguments: Any, options: dict[str, Any]
    ) -> None:
        self._call = arguments, options
        objects = {
            f"its argument {type(x).__name__} {place}": x
            for place, x in enumerate(paddle.utils.flatten(self._call))
            if not isinstance(x, _paddle.EagerTensor)  # a trial gets copies of those
        }
        self._snapshot = Snapshot(roots, {function.__name__: function, **objects})
        self._parameters = {
            name: x for name, x in self._snapshot.tensors.items() if _is_trained(x) and x.is_leaf
        }

    def run(
        self, function: Callable[..., Any], nudge: int | None = None, calls: int = 1
    ) -> tuple[Outcome, list[str]]:
        """Also returns the Python objects that the last of the calls changed."""
        try:
            call = paddle.utils.map_structure(_copy, self._call)
            inputs = {f"input {i}": x for i, x in enumerate(paddle.utils.flatten(call))}
            if nudge is not None:
                _nudge([*self._parameters.values(), *inputs.values()], nudge)
            sources = {**{n: x for n, x in inputs.items() if _is_trained(x)}, **self._parameters}
            for turn in range(calls):
                before = self._snapshot.objects_now() if turn else self._snapshot.objects
                # A leaf cannot be changed in place, though the caller's input may be.
                arguments, options = given = paddle.utils.map_structure(
                    lambda x: x.clone() if _is_trained(x) else x, call
                )
                tensors = [*filter(paddle.is_tensor, paddle.utils.flatten(given))]
                outputs = paddle.utils.flatten(function(*arguments, **options))
            return {
                "output": {str(i): _as_array(y) for i, y in enumerate(outputs)},
                "the gradient of": _gradients(outputs, sources),
                "the new value of": self._snapshot.values_now(),
            }, before.changes([*tensors, *(x for x in arguments if isinstance(x, (dict, list)))])
        finally:
            self._snapshot.restore()

    def suspects(self) -> str:
        """Those parts of the model that Paddle is known to convert wrongly."""
        for path, layer in self._snapshot.layers.items():
            for part in (layer, *pre_hooks_of(layer)):
                if known := _WRONGLY_CONVERTED.get(type(part).__name__):
                    return f"; {path} has {known}, which is a known cause"
        return ""


def _is_trained(x: Any) -> bool:
    return isinstance(x, _paddle.EagerTensor) and not x.stop_gradient


def _copy(x: Any) -> Any:
    if not isinstance(x, _paddle.EagerTensor):
        return x
    copy = x.detach().clone()
    copy.stop_gradient = x.stop_gradient
    return copy


def _nudge(tensors: Sequence[Any], seed: int) -> None:
    rng = np.random.default_rng(seed)
    for x in tensors:
        if isinstance(x, _paddle.EagerTensor) and _paddle.dtype_name(x.dtype) == "float32":
            x.set_value(
                np.asarray(x.numpy() * (1 + _NUDGE * rng.standard_normal(x.shape)), "float32")
            )


def _as_array(y: Any) -> Array:
    """What is not a number is not compared."""
    if isinstance(y, _paddle.EagerTensor):
        return _paddle.to_numpy(y.to_dense() if y.is_sparse() else y)
    return np.asarray(y if isinstance(y, (int, float, np.ndarray)) else 0)


def _gradients(outputs: Sequence[Any], sources: dict[str, Tensor]) -> dict[str, Array]:
    """Of a random weighing of the outputs. A source that it does not reach has zeros."""
    if not (paddle.is_grad_enabled() and sources):
        return {}
    ends = {i: y for i, y in enumerate(outputs) if _is_trained(y) and y.is_floating_point()}
    terms = [
        (
            y
            * paddle.to_tensor(np.random.default_rng(i).standard_normal(y.shape), y.dtype, y.place)
        ).sum()
        for i, y in ends.items()
    ]
    found = (
        paddle.grad(terms, [*sources.values()], allow_unused=True)
        if terms
        else [None] * len(sources)
    )
    return {
        name: _paddle.to_numpy(dx)
        if dx is not None and dx.is_dense()
        else np.zeros(x.shape, "float32")
        for (name, x), dx in zip(sources.items(), found)
    }


class _Difference(NamedTuple):
    kind: str
    name: str
    error: float
    norm: float

    def is_explained_by(self, nudged: Outcome, expected: Outcome) -> bool:
        array = expected[self.kind][self.name]
        return self.error <= _MARGIN * _distance(nudged[self.kind].get(self.name, array), array)

    def __str__(self) -> str:
        has_size = self.norm > 0 and self.error < np.inf
        size = f"by {self.error / self.norm:.1%}" if has_size else "wholly"
        return f"{self.kind} {self.name} differs {size} from dygraph's"


def _differences(found: Outcome, expected: Outcome) -> list[_Difference]:
    differences = []
    for kind, arrays in expected.items():
        norms = {name: _norm(array) for name, array in arrays.items()}
        floor = _CANCELLED * max(norms.values(), default=0) * (kind != "output")
        for name, array in arrays.items():
            error = _distance(found[kind].get(name, array), array)
            if error > _TOLERANCE * norms[name] + floor:
                differences.append(_Difference(kind, name, error, norms[name]))
    return differences


def _norm(array: Array) -> float:
    return float(np.linalg.norm(array[np.isfinite(array)]))


def _distance(a: Array, b: Array) -> float:
    """Infinite unless they have one size, and are finite at the same places."""
    if a is b:
        return 0
    a, b = a.ravel(), b.ravel()
    if not np.array_equal(np.isfinite(a), np.isfinite(b)):
        return np.inf
    with np.errstate(invalid="ignore"):
        return _norm(np.subtract(a, b, dtype=np.result_type(a, b, "float32")))
