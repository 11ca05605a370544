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

from ._channels import Channel, Closed, Port, Switchboard
from ._dask import DaskReplica
from ._errors import DfException, log
from ._nodes import FlowData, Source, Use
from ._stages import BatchStage, NodeStage, Stage
from ._topology import Topology
from ._work import Replica


class Engine:
    """Runs until it is closed, or until ``owner`` is gone and no item can move."""

    def __init__(
        self, owner: object, topology: Topology, servers: Mapping[str, list[int]], client: Any
    ) -> None:
        self.board = Switchboard()
        self.feeder, self.fetcher = Port(self.board), Port(self.board)
        self.inputs: dict[FlowData, list[Channel]] = {data: [] for data in topology.inputs}
        self._stages: dict[Use, Stage] = {}
        self._threads: list[threading.Thread] = []
        self._replicas: dict[Any, list[Any]] = {}

        for node, name in topology.names.items():
            places, opener = servers.get(name, [0]), topology.openers[node]
            if node._is_stateful and len(places) > 1:
                raise DfException(
                    f"node {name!r} holds state, so it takes one device, got {len(places)}."
                )
            self._replicas[node] = [
                Replica(opener)
                if client is None
                else DaskReplica(client, self.board, name, opener, server, node._is_stateful)
                for server in places
            ]
        for use in topology.uses:
            self._add_stage(use, topology.names[use.node])
        self.fetcher.channels = [self._channel(output, self.fetcher) for output in topology.outputs]

        # The collector may call back on a thread that holds any lock. Only this queue is safe then.
        self._unwanted: queue.SimpleQueue[None] = queue.SimpleQueue()
        weakref.finalize(owner, self._unwanted.put, None)
        self._add_thread("cleaner", self._stop_when_unwanted, len(self._threads))
        for thread in self._threads:
            thread.start()

    def _add_stage(self, use: Use, name: str) -> None:
        stage = self._stages[use] = NodeStage(self.board, name, use.node._step(use))
        batching, channels = use.node._batching, {}
        for batch in set(batching.values()):
            indices = [index for index in batching if batching[index] == batch]
            batcher = BatchStage(self.board, name, len(indices))
            for readers, index in zip(batcher.readers, indices):
                batcher.inlet.channels.append(self._channel(use.inputs[index], batcher.inlet))
                channels[index] = Channel(batcher.outlet, stage.inlet)
                readers.append(channels[index])
            self._add_thread(name, batcher.run, batch)
        stage.inlet.channels = [
            channels.get(i) or self._channel(source, stage.inlet)
            for i, source in enumerate(use.inputs)
        ]
        replicas = self._replicas[use.node]
        for replica in replicas:
            self._add_thread(name, stage.run, replica, len(replicas) > 1)

    def _channel(self, source: Source, reader: Port) -> Channel:
        if isinstance(source, FlowData):
            writer, readers = self.feeder, self.inputs[source]
        else:
            stage = self._stages[source.use]
            writer, readers = stage.outlet, stage.readers[source.index]
        readers.append(Channel(writer, reader))
        return readers[-1]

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
