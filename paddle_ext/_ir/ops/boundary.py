"""Rules for the ops that pass a tensor on as it is."""

from __future__ import annotations

from ..nodes import Known
from .operands import rule


@rule("assign", "share_data", "share_data_")
def _unchanged(x: Known) -> Known:
    return x
