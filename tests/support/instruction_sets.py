"""Runs a test's kernels under each instruction set. The usual one returns after the test."""

import os

from paddle_ext._native.settings import INSTRUCTION_SETS, active_isa, cap_isa

USUAL = os.environ.get("PADDLE_EXT_CPU_ISA") or INSTRUCTION_SETS[0]
WIDTHS = ("avx512", "avx2", "baseline")


def select(name):
    """Returns whether this processor has it."""
    cap_isa(name)
    return active_isa() == name


def each(names=WIDTHS):
    """Selects in turn those that this processor has. A model keeps the one it first ran under."""
    return filter(select, names)
