"""What a node computes, in a form that can be opened here or sent to another machine."""

from __future__ import annotations

import contextvars
import dataclasses
import enum
import inspect
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from ._errors import DfAbortException, log
from ._values import FlowInfo


class Gap(enum.Enum):
    """Stands in for a value, so that joins stay aligned."""

    FAILED = enum.auto()
    SKIPPED = enum.auto()  # never fetched


class Packet(NamedTuple):
    value: Any
    info: FlowInfo


Row = Sequence[Packet]


def has_gap(row: Row, gap: Gap) -> bool:
    return any(packet.value is gap for packet in row)


@dataclasses.dataclass(frozen=True, eq=False)
class Step:
    """One thing that a node does: calling its target, or one method of that."""

    inputs: Sequence[int]  # which of the node's
    outputs: Sequence[int]
    method: str | None = None
    is_generator: bool = False
    keeps: Callable[[Any], bool] | None = None

    def rows(self, target: Any, inputs: Row) -> Iterator[Row]:
        function = getattr(target, self.method) if self.method else target
        returned, info = function(*[packet.value for packet in inputs]), inputs[0].info
        for result in returned if self.is_generator else [returned]:
            yield [
                Packet(value if self.keeps is None or self.keeps(value) else Gap.SKIPPED, info)
                for value in self._split(result)
            ]

    def gaps(self, gap: Gap, inputs: Row) -> Row:
        return [Packet(gap, inputs[0].info)] * len(self.outputs)

    def _split(self, result: Any) -> Sequence[Any]:
        expected = len(self.outputs)
        if expected <= 1:
            return [result] * expected
        if not isinstance(result, (list, tuple)) or len(result) != expected:
            got = len(result) if isinstance(result, (list, tuple)) else type(result).__name__
            raise ValueError(f"the node must return {expected} values, got {got}")
        return result


def is_generator(function: Any) -> bool:
    forms = (function, inspect.unwrap(function), type(function).__call__)
    return any(map(inspect.isgeneratorfunction, forms))


class Place(NamedTuple):
    """Where the deploy file puts one replica of a node."""

    server: int = 0
    device: int = 0
    instance: int = 0
    instances: int = 1


_place = contextvars.ContextVar[Place]("place")


def is_in_a_node() -> bool:
    return _place.get(None) is not None


def get_running_device_id() -> int | None:
    """Inside a node, the device field of its place in the deploy file. None elsewhere."""
    return getattr(_place.get(None), "device", None)


def get_running_instance_id() -> int | None:
    """Inside a node, which of its replicas this is, from 0. None elsewhere."""
    return getattr(_place.get(None), "instance", None)


def get_running_instance_num() -> int | None:
    """Inside a node, how many replicas it has. None elsewhere."""
    return getattr(_place.get(None), "instances", None)


class Replica:
    """A node's target, made on first use by the thread or worker that runs it."""

    def __init__(self, open_target: Callable[[], Any], place: Place) -> None:
        self._open_target, self._place = open_target, place
        self._target: Any = None
        self._lock = threading.Lock()  # the methods of one object never run at once

    def run(self, step: Step, inputs: Row) -> Iterator[Row]:
        _place.set(self._place)
        rows = self._rows(step, inputs)
        while True:
            with self._lock:
                row = next(rows, None)
            if row is None:
                return
            yield row

    def _rows(self, step: Step, inputs: Row) -> Iterator[Row]:
        if self._target is None:
            self._target = self._open_target()
        try:
            yield from step.rows(self._target, inputs)
        except DfAbortException as error:
            log.warning("transaction %s was aborted: %s", inputs[0].info.transaction_id, error)
            yield step.gaps(Gap.SKIPPED, inputs)

    def close(self) -> None:
        self._target = None
