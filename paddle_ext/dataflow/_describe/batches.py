"""The rules by which several items become one."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Sequence
from typing import ClassVar, Union

import numpy as np

from ..._paddle import Array
from .._errors import DfException, count
from .._values import FlowFlag, FlowInfo


@dataclasses.dataclass(unsafe_hash=True)
class CountBatch:
    """Stacks ``batch_size`` items along a new first axis.

    ``slide_stride`` moves the window by fewer items than a batch. After ``timeout`` milliseconds a
    partial batch goes ahead, filled up with zeros when ``padding`` is set; 0 waits for ever.
    """

    batch_size: int = 0
    slide_stride: int = 0
    timeout: int = 0
    padding: bool = False

    def _check(self, subject: str) -> None:
        count(f"{subject}: timeout", self.timeout, 0)
        size = count(f"{subject}: batch_size", self.batch_size, 1)
        if count(f"{subject}: slide_stride", self.slide_stride, 0) > size:
            raise DfException(f"{subject}: slide_stride must not exceed batch_size, got {self}.")

    def _is_complete(self, infos: Sequence[FlowInfo]) -> bool:
        return len(infos) == self.batch_size

    def _info(self, infos: Sequence[FlowInfo]) -> FlowInfo | None:
        return infos[-1]

    def _join(self, arrays: list[Array]) -> Array:
        missing = self.batch_size - len(arrays) if self.padding else 0
        return np.stack(arrays + [np.zeros_like(arrays[0])] * missing)


@dataclasses.dataclass(unsafe_hash=True)
class TimeBatch:
    """Joins items until their FlowInfo times span ``time_window``, or one is flagged EOS or SEG.

    A window of -1 goes by the flags alone. Items are joined along ``batch_dim``, or a new first
    axis if that is -1. ``drop_remainder`` drops a batch that a flag cuts short.
    """

    time_window: int = 0
    batch_dim: int = -1
    drop_remainder: bool = False
    slide_stride: ClassVar[int] = 0
    timeout: ClassVar[int] = 0

    def _check(self, subject: str) -> None:
        count(f"{subject}: batch_dim", self.batch_dim, -1)
        if self.time_window != -1:
            count(f"{subject}: time_window, unless it is -1,", self.time_window, 1)

    def _is_complete(self, infos: Sequence[FlowInfo]) -> bool:
        flags = FlowFlag.DATA_FLOW_FLAG_EOS | FlowFlag.DATA_FLOW_FLAG_SEG
        is_full = 0 < self.time_window <= _span(infos)
        return is_full or bool(infos[-1].flow_flags & flags) or _runs_backwards(infos)

    def _info(self, infos: Sequence[FlowInfo]) -> FlowInfo | None:
        """None for a batch that is dropped."""
        if _runs_backwards(infos) or 0 < self.time_window < _span(infos):
            times = [(info.start_time, info.end_time) for info in infos]
            raise ValueError(f"times must rise, and end with the window of {self}, got {times}")
        if self.drop_remainder and _span(infos) < self.time_window:
            return None
        info = copy.copy(infos[-1])
        info.start_time = infos[0].start_time
        return info

    def _join(self, arrays: list[Array]) -> Array:
        return np.stack(arrays) if self.batch_dim < 0 else np.concatenate(arrays, self.batch_dim)


def _span(infos: Sequence[FlowInfo]) -> int:
    return infos[-1].end_time - infos[0].start_time


def _runs_backwards(infos: Sequence[FlowInfo]) -> bool:
    """Only the last item is checked: an earlier fault would have ended the batch."""
    times = [time for info in infos[-2:] for time in (info.start_time, info.end_time)]
    return times != sorted(times)


Batch = Union[CountBatch, TimeBatch]
