"""What this machine can do at best, from which each case's floor follows."""

from __future__ import annotations

import functools
import platform
from collections.abc import Callable
from pathlib import Path

import numpy as np

from . import harness

_SIDE = 768


def copy(size: int) -> Callable[[], object]:
    """Moves `size` bytes in all: half read, half written."""
    source, target = np.ones((2, size // 2), "uint8")
    return functools.partial(np.copyto, target, source)


def fill(size: int) -> Callable[[], object]:
    return functools.partial(np.ones(size, "uint8").fill, 0)


def _matrix_product(side: int) -> Callable[[], object]:
    a, b, c = np.ones((3, side, side), "float32")
    return functools.partial(np.matmul, a, b, out=c)


@functools.cache
def peak_flops() -> float:
    """One core's float32 rate in a BLAS matrix product."""
    return 2 * _SIDE**3 / harness.compare({"blas": _matrix_product}, {}, [_SIDE])[0]["blas"]


def seconds(engine: harness.Engine, sizes: list[int]) -> list[float]:
    return [row["memory"] for row in harness.compare({"memory": engine}, {}, sizes)]


def processor() -> str:
    from paddle_ext._native.settings import active_isa

    lines = Path("/proc/cpuinfo").read_text().splitlines()
    facts = {
        key.strip(): value.strip() for key, _, value in (line.partition(":") for line in lines)
    }
    name = facts.get("model name", platform.machine())
    return f"{name}, family {facts.get('cpu family', 'unknown')}, {active_isa()}"


def has_bfloat16() -> bool:
    """Without such instructions, torch emulates the type and is many times slower."""
    flags = Path("/proc/cpuinfo").read_text().split()
    return not {"avx512_bf16", "amx_bf16", "bf16"}.isdisjoint(flags)
