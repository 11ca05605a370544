"""Reads a program of either IR into our graph."""

from __future__ import annotations

from typing import Any

from .graph import Graph
from .legacy import LegacyGraph
from .modes import is_pir_program
from .pir import PirGraph


def read_graph(program: Any) -> Graph:
    return PirGraph(program) if is_pir_program(program) else LegacyGraph(program)
