"""Bounded queues that are read and written several at a time, all or nothing."""

from __future__ import annotations

import collections
import math
import threading
import time
from collections.abc import Callable, Sequence

from .._work import Packet, is_in_a_node

# Python acts on a signal that lands just before a wait, or on another thread, only after the wait.
_SIGNAL_CHECK_SECONDS = 0.1


class Closed(Exception):
    """The graph was finalised."""


class Channel:
    def __init__(self, writer: Port, reader: Port, capacity: int) -> None:
        self.packets: collections.deque[Packet] = collections.deque()
        self.writer, self.reader, self.capacity = writer, reader, capacity
        reader.channels.append(self)

    def is_full(self) -> bool:
        return len(self.packets) >= self.capacity

    def has_room_for(self, packet: Packet) -> bool:
        return not self.is_full()

    def append(self, packet: Packet) -> None:
        self.packets.append(packet)

    def pop(self) -> Packet:
        if self.is_full():
            self.writer.changed.notify_all()
        return self.packets.popleft()


class Switchboard:
    """One lock for all the channels of a graph."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.closed = self.is_draining = False
        self.ports: list[Port] = []
        self.sleepers: dict[threading.Thread, Callable[[], bool]] = {}  # and what each awaits
        self.fell_asleep = threading.Condition(self.lock)
        self.last_move = -math.inf  # when a packet was last put or taken

    def waits_in_vain(self, thread: threading.Thread) -> bool:
        return thread in self.sleepers and not self.sleepers[thread]()

    def turn_callers_away(self) -> None:
        with self.lock:
            self.is_draining = True
            for port in self.ports:
                port.changed.notify_all()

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

    def is_closed(self) -> bool:
        return self.board.closed

    def wait(self, is_ready: Callable[[], bool], deadline: float | None = None) -> None:
        """Call with the lock held. Raises Closed, or TimeoutError."""
        thread = threading.current_thread()
        while not self.is_closed():
            if is_ready():
                return
            remaining = math.inf if deadline is None else deadline - time.monotonic()
            if remaining <= 0:
                raise TimeoutError
            handles_signals = thread is threading.main_thread()
            longest = _SIGNAL_CHECK_SECONDS if handles_signals else threading.TIMEOUT_MAX
            self.board.sleepers[thread] = is_ready
            self.board.fell_asleep.notify()
            try:
                self.changed.wait(min(remaining, longest))
            finally:
                self.board.sleepers.pop(thread, None)
        raise Closed

    def take(self, channels: Sequence[Channel], deadline: float | None = None) -> list[Packet]:
        with self.board.lock:
            self.wait(lambda: all(channel.packets for channel in channels), deadline)
            self.board.last_move = time.monotonic()
            return [channel.pop() for channel in channels]

    def put(
        self, deliveries: Sequence[tuple[Channel, Packet]], deadline: float | None = None
    ) -> None:
        with self.board.lock:
            self.wait(lambda: all(c.has_room_for(packet) for c, packet in deliveries), deadline)
            self.board.last_move = time.monotonic()
            for channel, packet in deliveries:
                channel.append(packet)
                channel.reader.changed.notify_all()


class CallersPort(Port):
    """Where a graph is fed or fetched. While it drains, only the nodes of other graphs may."""

    def is_closed(self) -> bool:
        return self.board.closed or (self.board.is_draining and not is_in_a_node())
