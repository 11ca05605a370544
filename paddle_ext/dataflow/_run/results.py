"""The queues that ``fetch`` reads, which keep the outputs of one item together."""

from __future__ import annotations

import collections
from collections.abc import Sequence

from .._work import Gap, Packet
from .channels import CallersPort, Channel, Port

# Programs for CANN may feed this many items before their first fetch.
_UNFETCHED_RESULTS = 256


class Results(Channel):
    """Dropped values are only counted, so that an output that is never chosen never fills up."""

    def __init__(self, writer: Port, reader: Port) -> None:
        super().__init__(writer, reader, _UNFETCHED_RESULTS)
        self.dropped = collections.deque([0])  # before each packet, and after the last

    def has_room_for(self, packet: Packet) -> bool:
        return packet.value is Gap.SKIPPED or not self.is_full()

    def append(self, packet: Packet) -> None:
        if packet.value is Gap.SKIPPED:
            self.dropped[-1] += 1
        else:
            self.dropped.append(0)
            self.packets.append(packet)

    def next_or_none(self) -> Packet | None:
        """None if this output dropped the next item's value."""
        if self.dropped[0]:
            self.dropped[0] -= 1
            return None
        self.dropped.popleft()
        return self.pop()

    def discard(self) -> None:
        while self.packets:
            self.dropped.popleft()
            self.pop()


class Fetcher(CallersPort):
    def fetch(self, outputs: Sequence[Results], deadline: float | None) -> list[Packet | None]:
        """The next item that has a value in any of the outputs."""

        def dropped_by_all() -> int:
            return min(output.dropped[0] for output in outputs)

        def is_ready() -> bool:
            passed = dropped_by_all()
            return all(output.packets or output.dropped[0] > passed for output in outputs)

        with self.board.lock:
            self.wait(is_ready, deadline)
            passed = dropped_by_all()
            for output in outputs:
                output.dropped[0] -= passed
            return [output.next_or_none() for output in outputs]
