"""Reads a function's bytecode, which only DataFlow needs.

A node without a return annotation must run if it is there for its side effects. That is decided
when its graph is built, before any call, and its source may be missing, as in a notebook.
"""

from __future__ import annotations

import dis
from collections.abc import Callable
from typing import Any


def only_returns_none(function: Callable[..., Any]) -> bool:
    code = list(dis.get_instructions(function))
    returns = [pair for pair in zip(code[:1] + code, code) if pair[1].opname.startswith("RETURN_")]
    return bool(returns) and all(_gives_none(*pair) for pair in returns)


def _gives_none(before: dis.Instruction, end: dis.Instruction) -> bool:
    if end.opname == "RETURN_CONST":  # Python 3.12 and 3.13
        return end.argval is None
    return before.opname == "LOAD_CONST" and before.argval is None and not end.is_jump_target
