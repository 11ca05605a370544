"""How much of the machine this process may use. A container sees all of its host."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from pathlib import Path

_CGROUPS, _MEMBERSHIPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def _limits(controller: str, *names: str) -> Iterator[list[int]]:
    """The numbers in some files, for each group above this process that sets them."""
    lines = _MEMBERSHIPS.read_text().splitlines() if _MEMBERSHIPS.exists() else []
    for _, controllers, path in (line.split(":", 2) for line in lines):
        if controller in controllers.split(","):  # version 2 of cgroups names none
            own = Path(path.lstrip("/"))
            for group in (own, *own.parents):
                files = [_CGROUPS / controller / group / name for name in names]
                words = [w for file in files if file.exists() for w in file.read_text().split()]
                if words and all(word.isdecimal() for word in words):
                    yield list(map(int, words))


def usable_cores() -> int:
    quotas = [*_limits("", "cpu.max"), *_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
    return min([len(os.sched_getaffinity(0)), *(math.ceil(q[0] / q[-1]) for q in quotas)])


def usable_bytes() -> int:
    limits = [*_limits("", "memory.max"), *_limits("memory", "memory.limit_in_bytes")]
    installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE")
    return min([installed, *(limit for (limit,) in limits)])
