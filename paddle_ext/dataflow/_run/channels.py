"""Bounded queues that are read and written several at a time, all or nothing."""

from __future__ import annotations

import collections
import math
import threading
import time
from collections.abc import Callable, Sequence

from .._work import Packet

# Python acts on a signal that lands just before a wait, or on another thread, only after the wait.
_SIGNAL_CHECK_SECONDS = 0.1


class Closed(Exception):
    """The graph was finalised."""


class Channel:
    def __init__(self, writer: Port, reader: Port, capacity: int, is_fetched: bool) -> None:
        self.packets: collections.deque[Packet] = collections.deque()
        self.writer, self.reader = writer, reader
        self.capacity, self.is_fetched = capacity, is_fetched


class Switchboard:
    """One lock for all the channels of a graph."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.closed = False
        self.ports: list[Port] = []
        self.sleepers: dict[int, Callable[[], bool]] = {}  # by thread, what it awaits for ever
        self.fell_asleep = threading.Condition(self.lock)

    def close_when_idle(self, threads: int) -> None:
        """Waits until that many threads all wait in vain. Raises Closed if it is closed first."""
        with self.lock:
            while not self.closed:
                if len(self.sleepers) == threads and not any(f() for f in self.sleepers.values()):
                    self.close()
                    return
                self.fell_asleep.wait()
        raise Closed

    def close(self) -> None:
        with self.lock:
            self.closed = True
            self.fell_asleep.notify()
            for port in self.ports:
                port.changed.notify_all()
                for channel in port.channels:
                    channel.packets.clear()


class Port:
    """One side of a stage. Each has its own condition, so a change wakes only those it concerns."""

    def __init__(self, board: Switchboard) -> None:
        self.board, self.changed = board, threading.Condition(board.lock)
        self.channels: list[Channel] = []  # those that it reads
        board.ports.append(self)

    def wait(self, is_ready: Callable[[], bool], deadline: float | None = None) -> None:
        """Call with the lock held. Raises Closed, or TimeoutError."""
        while not self.board.closed:
            if is_ready():
                return
            remaining = math.inf if deadline is None else deadline - time.monotonic()
            if remaining <= 0:
                raise TimeoutError
            handles_signals = threading.current_thread() is threading.main_thread()
            longest = _SIGNAL_CHECK_SECONDS if handles_signals else threading.TIMEOUT_MAX
            if deadline is None:
                self.board.sleepers[threading.get_ident()] = is_ready
                self.board.fell_asleep.notify()
            try:
                self.changed.wait(min(remaining, longest))
            finally:
                self.board.sleepers.pop(threading.get_ident(), None)
        raise Closed

    def take(self, channels: Sequence[Channel], deadline: float | None = None) -> list[Packet]:
        with self.board.lock:
            self.wait(lambda: all(channel.packets for channel in channels), deadline)
            for channel in channels:
                if len(channel.packets) == channel.capacity:
                    channel.writer.changed.notify_all()
            return [channel.packets.popleft() for channel in channels]

    def put(
        self, deliveries: Sequence[tuple[Channel, Packet]], deadline: float | None = None
    ) -> None:
        with self.board.lock:
            self.wait(lambda: all(len(c.packets) < c.capacity for c, _ in deliveries), deadline)
            for channel, packet in deliveries:
                channel.packets.append(packet)
                channel.reader.changed.notify_all()
