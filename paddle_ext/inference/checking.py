"""Runs an exported model and its optimised form on the same inputs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._native.library import library
from .._paddle.graph import Value
from .._paddle.predictors import open_predictor
from .comparison import difference, disagreement, made_up, relative_error
from .isolation import MOST_SECONDS, TOO_SLOW, Failed, isolated, one_line
from .terms import Array

Inputs = Mapping[str, Array]

# For the sizes that a model leaves open, other than the batch. Few models take every size.
_SIZES = (64, 224, 48, 320, 640, 3, 1)
_SECONDS_FOR_A_LOOP = 30  # one that runs until it converges may never end on made-up inputs


class Verdict(NamedTuple):
    inputs: Inputs
    difference: float  # relative to the largest output
    complaint: str | None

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


def guesses(declared: Mapping[str, Value], shapes: Mapping[str, Sequence[int]]) -> Iterator[Inputs]:
    """Made-up inputs, of the given shapes where there are any."""

    def shape_of(name: str, size: int) -> tuple[int, ...]:
        sizes = shapes.get(name, declared[name].shape or ())
        return tuple(n if n >= 0 else size if axis else 1 for axis, n in enumerate(sizes))

    for guess in dict.fromkeys(tuple(shape_of(name, size) for name in declared) for size in _SIZES):
        yield {name: made_up(shape, x.dtype) for (name, x), shape in zip(declared.items(), guess)}


class SourceFails(ValueError):
    """Paddle itself cannot run the source on these inputs."""


def check(source: Path, optimised: Path, inputs: Inputs, seconds: float = MOST_SECONDS) -> Verdict:
    """In a child, as Paddle crashes on some sizes. Raises ValueError if the source is at fault."""

    def reference() -> Any:
        try:
            return open_predictor(source, is_plain=True)
        except Exception as error:  # Paddle has no error type of its own
            return ValueError(f"optimize: Paddle cannot open {source}: {one_line(error)}")

    def compare() -> Verdict | ValueError:
        if isinstance(stock := reference(), ValueError):
            return stock
        expected = run(stock, inputs)
        try:
            results = isolated(lambda: run(open_predictor(optimised, is_plain=True), inputs))
        except Failed as failure:
            return Verdict(inputs, np.inf, f"the optimised model fails ({failure})")
        complaint = disagreement(
            lambda arrays: run(stock, dict(zip(inputs, arrays))),
            list(inputs.values()),
            expected,
            results,
        )
        return Verdict(inputs, max(map(difference, expected, results), default=0), complaint)

    try:
        outcome = isolated(compare, seconds)
    except Failed as failure:
        raise SourceFails(f"optimize: Paddle cannot run {source}: {failure}") from None
    if isinstance(outcome, ValueError):
        raise outcome
    return outcome


def check_on_a_guess(
    source: Path,
    optimised: Path,
    declared: Mapping[str, Value],
    shapes: Mapping[str, Sequence[int]],
) -> Verdict:
    """On the first made-up inputs that the source runs. Raises the first SourceFails if on none."""
    failures, has_loop = [], b"while" in source.read_bytes()
    for inputs in guesses(declared, shapes):
        try:
            return check(
                source, optimised, inputs, _SECONDS_FOR_A_LOOP if has_loop else MOST_SECONDS
            )
        except SourceFails as failure:
            if TOO_SLOW in str(failure):
                raise
            failures.append(failure)
    raise failures[0]


def rounding_error(exact: Path, reduced: Path, runs: Sequence[Inputs]) -> float:
    """As on a processor that has every instruction, wherever it is measured."""

    def measure() -> float:
        library().paddle_ext_insist_on_int8(True)
        predictors = (open_predictor(graph, is_plain=True) for graph in (exact, reduced))
        return relative_error(*([run(each, inputs) for inputs in runs] for each in predictors))

    try:
        return isolated(measure)
    except Failed as failure:
        raise ValueError(f"optimize: the optimised model fails ({failure})") from None
