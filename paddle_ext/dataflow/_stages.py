"""The loops that a graph's threads run."""

from __future__ import annotations

import itertools
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from ._channels import FAILED, Channel, Closed, Packet, Port, Switchboard
from ._errors import log
from ._nodes import CountBatch
from ._values import FlowInfo, as_array
from ._work import Row, Step


class Stage:
    def __init__(self, board: Switchboard, name: str, output_num: int) -> None:
        self.name = name
        self.inlet, self.outlet = Port(board), Port(board)
        self.readers: list[list[Channel]] = [[] for _ in range(output_num)]
        self.failure = [FAILED] * output_num

    def emit(self, row: Row, info: FlowInfo) -> None:
        self.outlet.put(
            [(c, value) for channels, value in zip(self.readers, row) for c in channels], info
        )

    def report(self, info: FlowInfo) -> None:
        log.exception("node %r failed on transaction %s", self.name, info.transaction_id)


class NodeStage(Stage):
    """Each replica takes a ticket with its item, and emits when that ticket's turn has come."""

    def __init__(self, board: Switchboard, name: str, step: Step) -> None:
        super().__init__(board, name, step.output_num)
        self._step, self._tickets, self._turn = step, itertools.count(), 0

    def run(self, replica: Any, has_siblings: bool) -> None:
        lock = self.inlet.board.lock
        while True:
            with lock:
                packets, ticket = self.inlet.take(self.inlet.channels), next(self._tickets)
            rows = self._rows(replica, packets)
            if has_siblings:
                rows = iter(list(rows))
                with lock:
                    self.outlet.wait(lambda: self._turn == ticket)  # noqa: B023
            for row in rows:
                self.emit(row, packets[0].info)
            if has_siblings:
                with lock:
                    self._turn += 1
                    self.outlet.changed.notify_all()

    def _rows(self, replica: Any, packets: list[Packet]) -> Iterator[Row]:
        if any(packet.value is FAILED for packet in packets):
            yield self.failure
            return
        try:
            yield from replica.run(self._step, [packet.value for packet in packets])
        except (Closed, GeneratorExit):
            raise
        except BaseException:  # even sys.exit() fails only its own item
            self.report(packets[0].info)
            yield self.failure


class BatchStage(Stage):
    def run(self, batch: CountBatch) -> None:
        window: list[list[Packet]] = []
        deadline = None
        while True:
            try:
                window.append(self.inlet.take(self.inlet.channels, deadline))
            except TimeoutError:
                step = len(window)
            else:
                if deadline is None and batch.timeout:
                    deadline = time.monotonic() + batch.timeout / 1000
                if len(window) < batch.batch_size:
                    continue
                step = batch.slide_stride or batch.batch_size
            self.emit(self._stack(window, batch), window[-1][0].info)
            del window[:step]
            deadline = None

    def _stack(self, window: list[list[Packet]], batch: CountBatch) -> Row:
        if any(packet.value is FAILED for packets in window for packet in packets):
            return self.failure
        missing = batch.batch_size - len(window) if batch.padding else 0
        try:
            columns = ([as_array(packet.value) for packet in column] for column in zip(*window))
            return [np.stack(arrays + [np.zeros_like(arrays[0])] * missing) for arrays in columns]
        except Exception:
            self.report(window[-1][0].info)
            return self.failure
