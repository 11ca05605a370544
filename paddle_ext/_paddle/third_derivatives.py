"""Refuses a third derivative through a custom op, whose part Paddle would drop in silence."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from paddle.base import core

from .tensors import Tensor

_CREATE_GRAPH = 4  # its place among the arguments


def _refuse(_gradient: Tensor) -> None:
    raise NotImplementedError(
        "accelerate: Paddle's custom ops have no third derivatives, and this is the gradient of a "
        "second one; call paddle_ext.restore(model) first."
    )


@functools.cache
def refuse_third_derivatives(count_second_derivatives: Callable[[], int]) -> None:
    """The argument tells how many our ops have computed on the calling thread."""
    run = core.eager.run_partial_grad

    @functools.wraps(run)
    def run_and_mark(*arguments: Any) -> Any:
        if not arguments[_CREATE_GRAPH]:
            return run(*arguments)
        before, results = count_second_derivatives(), run(*arguments)
        if count_second_derivatives() == before:
            return results
        marked = [None if y is None else y.clone() for y in results]
        for y in marked:
            if y is not None and not y.stop_gradient:
                y.register_hook(_refuse)
        return marked

    core.eager.run_partial_grad = run_and_mark
