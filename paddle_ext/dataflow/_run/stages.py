"""The loops that a graph's threads run."""

from __future__ import annotations

import dataclasses
import itertools
import threading
import time
from collections.abc import Iterator
from typing import Any

from .._describe.batches import Batch
from .._errors import log
from .._values import FlowFlag, FlowInfo, TensorArray, as_array
from .._work import Gap, Packet, Row, Step, has_gap
from .channels import Channel, Closed, Port, Switchboard


class Stage:
    def __init__(self, board: Switchboard, name: str, output_num: int) -> None:
        self.name = name
        self.inlet, self.outlet = Port(board), Port(board)
        self.readers: list[list[Channel]] = [[] for _ in range(output_num)]

    def emit(self, row: Row) -> None:
        self.outlet.put(
            [
                (channel, packet)
                for channels, packet in zip(self.readers, row)
                for channel in channels
            ]
        )

    def held(self) -> int:
        """How many items it has yet to finish."""
        return max(
            sum(type(packet.value) is not Gap for packet in channel.packets)
            for channel in self.inlet.channels
        )

    def report(self, info: FlowInfo) -> None:
        log.exception("node %r failed on transaction %s", self.name, info.transaction_id)


@dataclasses.dataclass(eq=False)
class Call:
    """The work of one replica on one item."""

    stage: NodeStage
    thread: threading.Thread
    began: float
    must_stop: bool = False  # a generator then ends at its next yield, and its replica with it


class NodeStage(Stage):
    """Each replica takes a ticket with its item, and emits when that ticket's turn has come."""

    def __init__(self, board: Switchboard, name: str, step: Step) -> None:
        super().__init__(board, name, len(step.outputs))
        self._step, self._tickets, self._turn = step, itertools.count(), 0
        self.calls: dict[threading.Thread, Call] = {}
        self.longest_seconds = 0.0  # the most that one result has taken

    def run(self, replica: Any, has_siblings: bool) -> None:
        lock, thread = self.inlet.board.lock, threading.current_thread()
        while True:
            with lock:
                inputs, ticket = self.inlet.take(self.inlet.channels), next(self._tickets)
                call = self.calls[thread] = Call(self, thread, time.monotonic())
            rows = self._timed(self._rows(replica, inputs))
            if has_siblings:
                rows = iter(list(rows))
                with lock:
                    self.outlet.wait(lambda: self._turn == ticket)  # noqa: B023
            for row in rows:
                self.emit(row)
                if call.must_stop and self._step.is_generator:
                    return
            with lock:
                del self.calls[thread]
                if has_siblings:
                    self._turn += 1
                    self.outlet.changed.notify_all()

    def held(self) -> int:
        return super().held() + len(self.calls)

    def _timed(self, rows: Iterator[Row]) -> Iterator[Row]:
        while True:
            began = time.monotonic()
            row = next(rows, None)
            self.longest_seconds = max(self.longest_seconds, time.monotonic() - began)
            if row is None:
                return
            yield row

    def _rows(self, replica: Any, inputs: Row) -> Iterator[Row]:
        if any(type(packet.value) is Gap for packet in inputs):
            yield self._step.gaps(
                Gap.FAILED if has_gap(inputs, Gap.FAILED) else Gap.SKIPPED, inputs
            )
            return
        try:
            yield from replica.run(self._step, inputs)
        except (Closed, GeneratorExit):
            raise
        except BaseException:  # even sys.exit() fails only its own item
            self.report(inputs[0].info)
            yield self._step.gaps(Gap.FAILED, inputs)


class BatchStage(Stage):
    def __init__(self, board: Switchboard, name: str, width: int, batch: Batch) -> None:
        super().__init__(board, name, width)
        self._batch = batch
        self._window: list[Row] = []
        self._infos: list[FlowInfo] = []
        self._unsent = 0  # a sliding window also holds items that were already sent
        self._deadline: float | None = None

    def run(self) -> None:
        while True:
            try:
                row = self.inlet.take(self.inlet.channels, self._deadline)
            except TimeoutError:
                self._send()
                continue
            if has_gap(row, Gap.FAILED) or not has_gap(row, Gap.SKIPPED):
                self._add(row)
            elif row[0].info.flow_flags & FlowFlag.DATA_FLOW_FLAG_EOS:
                self._send()
                self.emit(row)

    def held(self) -> int:
        return super().held() + self._unsent

    def flush(self) -> bool:
        """Has a partial batch move on, as the end of a stream does. False if none can."""
        channels = self.inlet.channels
        is_blocked = any(channel.is_full() for readers in self.readers for channel in readers)
        if not self._unsent or is_blocked or all(channel.packets for channel in channels):
            return False
        end = Packet(Gap.SKIPPED, FlowInfo(flow_flags=FlowFlag.DATA_FLOW_FLAG_EOS))
        for channel in channels:
            channel.packets.appendleft(end)  # before any item that lacks its other inputs
        self.inlet.changed.notify_all()
        return True

    def _add(self, row: Row) -> None:
        if self._batch.timeout and not self._unsent:
            self._deadline = time.monotonic() + self._batch.timeout / 1000
        self._window.append(row)
        self._infos.append(row[0].info)
        self._unsent += 1
        if self._batch._is_complete(self._infos):
            self._send(self._batch.slide_stride or None)

    def _send(self, stride: int | None = None) -> None:
        if self._unsent:
            self.emit(self._joined())
        del self._window[:stride], self._infos[:stride]
        self._unsent, self._deadline = 0, None

    def _joined(self) -> Row:
        failure = [Packet(Gap.FAILED, self._infos[-1])] * len(self.readers)
        if any(has_gap(row, Gap.FAILED) for row in self._window):
            return failure
        try:
            if (info := self._batch._info(self._infos)) is None:
                return []
            columns = ([as_array(packet.value) for packet in c] for c in zip(*self._window))
            return [Packet(self._batch._join(c).view(TensorArray), info) for c in columns]
        except Exception:
            self.report(self._infos[-1])
            return failure
