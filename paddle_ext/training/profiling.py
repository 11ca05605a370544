"""Shows which ops of a step stayed with Paddle, and what they cost."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import sys
from collections.abc import Callable
from typing import NamedTuple

from .._paddle.op_times import OpTimer

_MOST_ROWS = 15
_WARM_STEPS = 2


class LeftOp(NamedTuple):
    op: str
    calls: int
    seconds: float


@dataclasses.dataclass(frozen=True)
class Profile:
    """``left`` has Paddle's own ops, the slowest first. Printed, it is a table."""

    seconds: float
    left: list[LeftOp]

    def __str__(self) -> str:
        def row(seconds: float, calls: object, name: str) -> str:
            return f"{seconds * 1e3:9.2f} {seconds / self.seconds:6.1%} {calls:>6}  {name}"

        shown, others = self.left[:_MOST_ROWS], self.left[_MOST_ROWS:]
        lines = [f"{'ms':>9} {'share':>6} {'calls':>6}  op"]
        lines += [row(seconds, calls, f"Paddle's {op}") for op, calls, seconds in shown]
        if others:
            _, calls, seconds = zip(*others)
            lines.append(row(sum(seconds), sum(calls), f"{len(others)} more of Paddle's"))
        rest = max(self.seconds - sum(each.seconds for each in self.left), 0)
        lines += [row(rest, "", "our kernels, and Python"), row(self.seconds, "", "in all")]
        return "\n".join(lines)


def profile(step: Callable[[], object]) -> Profile:
    """Calls ``step`` once, and times the ops that stayed with Paddle.

    ``step`` may run a forward pass, a backward pass and an optimiser, in dygraph or under
    ``to_static``. Run it once beforehand, or the profile holds the trace and its check.
    """
    if not callable(step):
        raise TypeError(f"profile: step must be a function, got {type(step).__name__}.")
    timer = OpTimer()
    try:
        step()
    finally:
        result = _finish(timer)
    return result


def _finish(timer: OpTimer) -> Profile:
    total, ops = timer.stop()
    times = collections.defaultdict(list)
    for name, seconds in ops:
        times[name].append(seconds)
    left = [LeftOp(name, len(own), sum(own)) for name, own in times.items()]
    return Profile(total, sorted(left, key=lambda each: -each.seconds))


class StepReporter:
    """For ``run --verbose``. Called after each of an optimiser's steps, it profiles the third."""

    def __init__(self) -> None:
        self._steps: collections.Counter[int] = collections.Counter()
        self._timer: OpTimer | None = None
        self._timed: int | None = None

    def __call__(self, optimizer: object) -> None:
        key = id(optimizer)
        self._steps[key] += 1
        if self._timer and self._timed == key:
            report, self._timer = _finish(self._timer), None
            print(f"paddle_ext: step {self._steps[key]}, with its data\n{report}", file=sys.stderr)
        elif self._timed is None and self._steps[key] == _WARM_STEPS:
            self._timed = key
            with contextlib.suppress(RuntimeError):  # the program has a profiler of its own
                self._timer = OpTimer()
