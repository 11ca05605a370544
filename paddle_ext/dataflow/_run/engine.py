"""Runs a graph: a thread for each replica, joined by bounded channels."""

from __future__ import annotations

import contextlib
import ctypes
import queue
import threading
import time
import weakref
from collections.abc import Callable, Mapping
from typing import Any

from .._describe.nodes import FlowData, FlowNode, Source
from .._describe.topology import Topology, Use
from .._errors import log
from .._work import Place, Replica
from .channels import Channel, Closed, Port, Switchboard
from .dask import DaskReplica
from .stages import BatchStage, NodeStage, Stage

# Programs for CANN may feed this many items before their first fetch.
_UNFETCHED_RESULTS = 256


class Engine:
    """Runs until it is closed, or until ``owner`` is gone and no item can move."""

    def __init__(
        self, owner: object, topology: Topology, places: Mapping[FlowNode, list[Place]], client: Any
    ) -> None:
        self.board = Switchboard()
        self.feeder, self.fetcher = Port(self.board), Port(self.board)
        self.inputs: dict[FlowData, list[Channel]] = {data: [] for data in topology.inputs}
        self._stages: dict[Use, Stage] = {}
        self._threads: list[threading.Thread] = []
        self._topology = topology
        self._replicas: dict[FlowNode, list[Any]] = {}

        for node, name in topology.names.items():
            opener, is_stateful = topology.openers[node], bool(node._point and node._point.is_class)
            self._replicas[node] = [
                Replica(opener, place)
                if client is None
                else DaskReplica(client, self.board, name, opener, place, is_stateful)
                for place in places.get(node, [Place()])
            ]
        for use in topology.uses:
            self._add_stage(use, topology.names[use.node])
        for output in topology.outputs:
            self._connect(*self._tap(output), self.fetcher, _UNFETCHED_RESULTS)

        # The collector may call back on a thread that holds any lock. Only this queue is safe then.
        self._unwanted: queue.SimpleQueue[None] = queue.SimpleQueue()
        weakref.finalize(owner, self._unwanted.put, None)
        self._add_thread("cleaner", self._stop_when_unwanted, len(self._threads))
        for thread in self._threads:
            thread.start()

    def _add_stage(self, use: Use, name: str) -> None:
        node = use.node
        stage = self._stages[use] = NodeStage(self.board, name, use.step)
        taps = {index: self._tap(node._sources[index]) for index in use.step.inputs}
        for batch in {node._batching[index] for index in taps if index in node._batching}:
            indices = [index for index in taps if node._batching.get(index) == batch]
            batcher = BatchStage(self.board, name, len(indices), batch)
            for index, readers in zip(indices, batcher.readers):
                self._connect(*taps[index], batcher.inlet, node._depth)
                taps[index] = batcher.outlet, readers
            self._add_thread(name, batcher.run)
        for tap in taps.values():
            self._connect(*tap, stage.inlet, node._depth)
        replicas = self._replicas[node]
        for replica in replicas:
            self._add_thread(name, stage.run, replica, len(replicas) > 1)

    def _tap(self, source: Source) -> tuple[Port, list[Channel]]:
        """The port that writes a source, and the channels that it writes to."""
        if isinstance(source, FlowData):
            return self.feeder, self.inputs[source]
        use = self._topology.producer(source)
        stage = self._stages[use]
        return stage.outlet, stage.readers[use.step.outputs.index(source.index)]

    def _connect(self, writer: Port, readers: list[Channel], reader: Port, capacity: int) -> None:
        channel = Channel(writer, reader, capacity, is_fetched=reader is self.fetcher)
        readers.append(channel)
        reader.channels.append(channel)

    def _add_thread(self, name: str, loop: Callable[..., None], *arguments: Any) -> None:
        def run() -> None:
            with contextlib.suppress(Closed):
                loop(*arguments)

        # A daemon, so that a node that never returns cannot hold up the exit.
        self._threads.append(threading.Thread(target=run, name=f"dataflow {name}", daemon=True))

    def _stop_when_unwanted(self, stage_threads: int) -> None:
        self._unwanted.get()
        self.board.close_when_idle(stage_threads)
        self.release()

    def close(self) -> None:
        self.board.close()
        self._unwanted.put(None)

    def join(self, deadline: float) -> None:
        for thread in self._busy_threads():
            thread.join(max(deadline - time.monotonic(), 0))

    def interrupt(self) -> None:
        """Stops busy nodes at their next line of Python. One inside Paddle at exit would abort."""
        for thread in self._busy_threads():
            log.warning("%s is still busy, and is being interrupted", thread.name)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(
                ctypes.c_ulong(thread.ident or 0), ctypes.py_object(Closed)
            )

    def _busy_threads(self) -> list[threading.Thread]:
        return [t for t in self._threads if t.is_alive() and t is not threading.current_thread()]

    def release(self) -> None:
        for replicas in self._replicas.values():
            for replica in replicas:
                replica.close()
