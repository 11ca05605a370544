"""Runs an exported model and its optimised form on the same inputs."""

from __future__ import annotations

import contextlib
import functools
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._native.library import library
from .._paddle import Array, configs
from .._paddle.graph import Value
from .._paddle.saved_models import SavedModel
from ..runtime import Session
from .comparison import TOLERANCE, difference, disagreement, made_up, relative_error, varied
from .held import HeldFiles
from .isolation import MOST_SECONDS, Failed, allow_seconds, isolated, one_line
from .rewriting import Source

Inputs = Mapping[str, Array]
Runner = Callable[[Inputs], list[Array]]
Serving = Callable[[Path], Runner]  # opens a model as it will be served

# For the sizes that a model leaves open, other than the batch. Few models take every size.
_SIZES = (64, 224, 48, 320, 640, 3, 1)
_SECONDS_FOR_A_LOOP = 30  # one that runs until it converges may never end on made-up inputs


class Verdict(NamedTuple):
    inputs: Inputs
    difference: float  # relative to the largest output
    complaint: str | None
    is_of_a_later_call: bool = False

    @property
    def shapes(self) -> dict[str, list[int]]:
        return {name: list(array.shape) for name, array in self.inputs.items()}


def run(predictor: Any, inputs: Inputs) -> list[Array]:
    for name, array in inputs.items():
        predictor.get_input_handle(name).copy_from_cpu(np.asarray(array, order="C"))
    predictor.run()
    return [
        predictor.get_output_handle(name).copy_to_cpu() for name in predictor.get_output_names()
    ]


def under(config_of: Callable[[Path], Any]) -> Serving:
    """In Paddle's predictor, with that config."""
    return lambda graph: functools.partial(run, configs.open_predictor(config_of(graph)))


def on_a_session(file: Path) -> Runner:
    return Session(file, threads=1).run


def guesses(declared: Mapping[str, Value], shapes: Mapping[str, Sequence[int]]) -> Iterator[Inputs]:
    """Made-up inputs, of the given shapes where there are any."""

    def shape_of(name: str, size: int) -> tuple[int, ...]:
        sizes = shapes.get(name, declared[name].shape or ())
        return tuple(n if n >= 0 else size if axis else 1 for axis, n in enumerate(sizes))

    for guess in dict.fromkeys(tuple(shape_of(name, size) for name in declared) for size in _SIZES):
        yield {name: made_up(shape, x.dtype) for (name, x), shape in zip(declared.items(), guess)}


class SourceFails(Failed, ValueError):
    """Paddle itself cannot run the source on these inputs."""


@contextlib.contextmanager
def _as_paddle_can_run_it(source: Source) -> Iterator[Path]:
    """PIR runs dequantize_linear on the wrong kernel. Reading and writing the model mends that."""
    if source.graph.suffix != ".json" or "dequantize_linear" not in source.op_types:
        yield source.graph
        return
    files = HeldFiles.in_memory({"model.json": b"", "model.pdiparams": b""})
    with files.linked() as folder:
        SavedModel(source.graph).write(folder / "model.json", {})
        yield folder / "model.json"


def check(
    source: Source,
    optimised: Path,
    serving: Serving,
    inputs: Inputs,
    seconds: float = MOST_SECONDS,
    repeats: bool = True,
) -> Verdict:
    """Compares in a child, since Paddle may crash. Raises ValueError if the source is at fault.

    With ``repeats`` it then runs other inputs and the first again, to catch state that outlives a
    call. ``seconds`` limits the work only until a difference shows.
    """

    def compare(reference_graph: Path) -> Verdict | ValueError:
        try:
            stock = configs.open_predictor(configs.plain(reference_graph))
        except Exception as error:  # Paddle has no error type of its own
            return ValueError(f"optimize: Paddle cannot open {source.graph}: {one_line(error)}")
        predictors = [stock]  # all are kept, since a clone may free the weights that they share

        def expect(given: Inputs) -> list[Array]:
            if "index_put" in source.op_types:  # it leaks into the next call: see fresh_buffers.py
                predictors.append(stock.clone())
            return run(predictors[-1], given)

        calls = [(inputs, expect(inputs))]
        others = dict(zip(inputs, map(varied, inputs.values())))
        if repeats:
            with contextlib.suppress(Exception):  # other integers may be invalid, as indices
                calls.append((others, expect(others)))
            calls.append((inputs, expect(inputs)))

        def serve() -> list[list[Array]]:
            answer = serving(optimised)
            return [answer(given) for given, _ in calls]

        try:
            answers = isolated(serve)
        except Failed as failure:
            if failure.is_transient:
                raise
            return Verdict(inputs, np.inf, f"the optimised model fails ({failure})")
        largest, reference = 0.0, lambda arrays: expect(dict(zip(inputs, arrays)))
        for index, ((given, expected), results) in enumerate(zip(calls, answers)):
            largest = max([largest, *map(difference, expected, results)])
            if largest > TOLERANCE:
                allow_seconds(MOST_SECONDS)
            if complaint := disagreement(reference, list(given.values()), expected, results):
                complaint += " in a later call" * (index > 0)
                return Verdict(inputs, largest, complaint, index > 0)
        return Verdict(inputs, largest, None)

    try:
        with _as_paddle_can_run_it(source) as graph:
            outcome = isolated(lambda: compare(graph), seconds)
    except Failed as failure:
        message = f"optimize: Paddle cannot run {source.graph}: {failure}"
        raise SourceFails(message, failure.is_transient) from None
    if isinstance(outcome, ValueError):
        raise outcome
    return outcome


def check_on_a_guess(
    source: Source, optimised: Path, serving: Serving, shapes: Mapping[str, Sequence[int]]
) -> Verdict:
    """On the first made-up inputs that the source runs. Raises the first SourceFails if on none."""
    failures = []
    seconds = _SECONDS_FOR_A_LOOP if "while" in source.op_types else MOST_SECONDS
    for inputs in guesses(source.inputs, shapes):
        try:
            return check(source, optimised, serving, inputs, seconds)
        except SourceFails as failure:
            if failure.is_transient:
                raise
            failures.append(failure)
    raise failures[0]


def check_briefly(
    source: Source, optimised: Path, serving: Serving, seconds: float, repeats: bool
) -> Verdict | None:
    """None if the source runs no made-up inputs in time. Raises OSError if a child is killed."""
    deadline = time.monotonic() + seconds
    for inputs in guesses(source.inputs, {}):
        if (left := deadline - time.monotonic()) <= 0:
            break
        try:
            return check(source, optimised, serving, inputs, left, repeats)
        except SourceFails as failure:
            if failure.is_transient and time.monotonic() < deadline:
                raise OSError(str(failure)) from None
        except ValueError:  # Paddle cannot even open it
            break
    return None


def rounding_errors(
    exact: Path, reduced: Path, serving: Serving, runs: Sequence[Inputs]
) -> list[tuple[float, bool]]:
    """Each output's error, and whether it holds floats. int8 is measured even without VNNI."""

    library()  # once, and not in the child

    def measure() -> list[tuple[float, bool]]:
        library().paddle_ext_insist_on_int8(True)
        by_output = (zip(*map(serving(model), runs)) for model in (exact, reduced))
        return [
            (relative_error([expected], [results]), expected[0].dtype.kind == "f")
            for expected, results in zip(*by_output)
        ]

    try:
        return isolated(measure)
    except Failed as failure:
        raise ValueError(f"optimize: the optimised model fails ({failure})") from None
