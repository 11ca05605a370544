"""Runs a graph: a thread for each replica, joined by bounded channels."""

from __future__ import annotations

import collections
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
from .channels import CallersPort, Channel, Closed, Port, Switchboard
from .dask import DaskReplica
from .results import Fetcher, Results
from .stages import BatchStage, Call, NodeStage, Stage


class Engine:
    """Runs until it is closed, or until ``owner`` is gone and no item can move."""

    def __init__(
        self, owner: object, topology: Topology, places: Mapping[FlowNode, list[Place]], client: Any
    ) -> None:
        self.board = Switchboard()
        self.feeder, self.fetcher = CallersPort(self.board), Fetcher(self.board)
        self.inputs: dict[FlowData, list[Channel]] = {data: [] for data in topology.inputs}
        self.outputs: list[Results] = []
        self._stages: dict[Use, NodeStage] = {}
        self._batchers: list[BatchStage] = []  # those upstream first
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
            writer, readers = self._tap(output)
            self.outputs.append(Results(writer, self.fetcher))
            readers.append(self.outputs[-1])
        self._stage_threads = list(self._threads)

        # The collector may call back on a thread that holds any lock. Only this queue is safe then.
        self._unwanted: queue.SimpleQueue[None] = queue.SimpleQueue()
        weakref.finalize(owner, self._unwanted.put, None)
        self._add_thread("cleaner", self._stop_when_unwanted)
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
                writer, channels = taps[index]
                channels.append(Channel(writer, batcher.inlet, node._depth))
                taps[index] = batcher.outlet, readers
            self._batchers.append(batcher)
            self._add_thread(name, batcher.run)
        for writer, channels in taps.values():
            channels.append(Channel(writer, stage.inlet, node._depth))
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

    def _add_thread(self, name: str, loop: Callable[..., None], *arguments: Any) -> None:
        def run() -> None:
            with contextlib.suppress(Closed):
                loop(*arguments)

        # A daemon, so that a node that never returns cannot hold up the exit.
        self._threads.append(threading.Thread(target=run, name=f"dataflow {name}", daemon=True))

    def _stop_when_unwanted(self) -> None:
        self._unwanted.get()
        with self.board.lock:
            while not self.board.closed:
                if self.awake():
                    self.board.fell_asleep.wait()
                elif not self.unblock():
                    break
            if self.board.closed:
                return
            self.close()
        self.release()

    def calls(self) -> list[Call]:
        return [call for stage in self._stages.values() for call in stage.calls.values()]

    def awake(self) -> list[Call | None]:
        """For each thread that can go on, the call that it is in, if any. Needs the lock."""
        calls = {call.thread: call for call in self.calls()}
        return [
            calls.get(thread)
            for thread in self._stage_threads
            if thread.is_alive() and not self.board.waits_in_vain(thread)
        ]

    def unblock(self) -> bool:
        """Discards one full output, or sends one partial batch on. False if there is neither."""
        has_sink = any(use.is_sink for use in self._topology.uses)
        for results, pace in zip(self.outputs, self._topology.output_paces):
            # A generator may be endless, so it is not kept going only to fill an output.
            if results.is_full() and (has_sink or not any(isinstance(p, Use) for p in pace)):
                results.discard()
                return True
        return any(batcher.flush() for batcher in self._batchers)

    def close(self) -> None:
        with self.board.lock:
            dropped = collections.Counter[str]()
            stages: list[Stage] = [*self._batchers, *self._stages.values()]
            for stage in () if self.board.closed else stages:
                dropped[stage.name] += stage.held()
            self.board.close()
        self._unwanted.put(None)
        if +dropped:
            log.warning(
                "a graph ended, and dropped unfinished items at these nodes: %s", dict(+dropped)
            )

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
