"""Refuses a third derivative through a custom op, whose part Paddle would drop in silence."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import paddle
from paddle.base import core

from .tensors import Tensor

_SEEDS, _CREATE_GRAPH = 2, 4  # their places among the arguments, after the outputs


class _Refusal(paddle.autograd.PyLayer):
    """Passes a second derivative on, and stands in autograd's graph for the part that is missing.

    Its ``sources`` lead to all that the derivative depends on. Without them, Paddle would take it
    for a constant, or ``paddle.grad`` would find no way through here to a weight.
    """

    @staticmethod
    def forward(_context: Any, derivative: Tensor, *_sources: Tensor) -> Tensor:
        return derivative.clone()

    @staticmethod
    def backward(_context: Any, _gradient: Tensor) -> None:
        raise NotImplementedError(
            "paddle_ext: Paddle's custom ops have no third derivatives, and this is the gradient "
            "of a second one; detach that, or use Paddle's own layers (paddle_ext.restore(model) "
            "undoes accelerate)."
        )


@functools.cache
def refuse_third_derivatives(count_second_derivatives: Callable[[], int]) -> None:
    """The argument counts the second derivatives that our ops have computed on this thread."""
    run = core.eager.run_partial_grad

    @functools.wraps(run)
    def run_and_mark(*arguments: Any) -> Any:
        if not arguments[_CREATE_GRAPH]:
            return run(*arguments)
        before, results = count_second_derivatives(), run(*arguments)
        if count_second_derivatives() == before:
            return results
        sources = [x for x in (*arguments[0], *(arguments[_SEEDS] or ())) if x is not None]
        return [None if y is None else _Refusal.apply(y, *sources) for y in results]

    core.eager.run_partial_grad = run_and_mark
