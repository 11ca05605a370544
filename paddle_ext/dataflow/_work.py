"""What a node computes, in a form that can be opened here or sent to another machine."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

Row = Sequence[Any]


@dataclasses.dataclass(frozen=True)
class Step:
    """One thing that a node does: calling its target, or one method of that."""

    output_num: int
    method: str | None = None
    is_generator: bool = False


class Preopened:
    """An opener that first hands out the target that was opened for checking."""

    def __init__(self, open_target: Callable[[], Any], target: Any) -> None:
        self._open_target = open_target
        self._spare = {os.getpid(): target}  # a predictor's threads do not survive a fork

    def __call__(self) -> Any:
        return self._spare.pop(os.getpid(), None) or self._open_target()

    def __reduce__(self) -> tuple[Any, ...]:
        self._spare.clear()  # the node runs on a worker, which opens its own
        return functools.partial, (self._open_target,)


class Replica:
    """A node's target, made on first use by the thread or worker that runs it."""

    def __init__(self, open_target: Callable[[], Any]) -> None:
        self._open_target = open_target
        self._target: Any = None
        self._lock = threading.Lock()  # the methods of one object never run at once

    def run(self, step: Step, inputs: Row) -> Iterator[Row]:
        with self._lock:
            if self._target is None:
                self._target = self._open_target()
            result = (getattr(self._target, step.method) if step.method else self._target)(*inputs)
        if not step.is_generator:
            yield _as_row(result, step.output_num)
            return
        while True:
            with self._lock:
                item = next(result, _END)
            if item is _END:
                return
            yield _as_row(item, step.output_num)

    def close(self) -> None:
        self._target = None


_END = object()


def _as_row(result: Any, output_num: int) -> Row:
    if output_num == 1:
        return (result,)
    if not isinstance(result, (list, tuple)) or len(result) != output_num:
        got = len(result) if isinstance(result, (list, tuple)) else type(result).__name__
        raise ValueError(f"the node must return {output_num} values, got {got}")
    return result


def is_generator(function: Any) -> bool:
    forms = (function, inspect.unwrap(function), type(function).__call__)
    return any(map(inspect.isgeneratorfunction, forms))
