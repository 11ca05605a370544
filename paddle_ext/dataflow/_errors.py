"""CANN's status codes, and the checks that raise its exception."""

from __future__ import annotations

import inspect
import json
import logging
import numbers
from pathlib import Path
from typing import Any

SUCCESS = 0
INVALID_PARAMETER = 145000
NOT_INITIALISED = 145001
WRONG_SHAPE = 145021
WRONG_DTYPE = 145022
TIMED_OUT = 545601

log = logging.getLogger("paddle_ext.dataflow")


class DfException(Exception):
    """A mistake in building a graph, or in a file that describes it."""

    def __init__(self, message: str, error_code: int = INVALID_PARAMETER) -> None:
        super().__init__(message)
        self.message, self.error_code = message, error_code


class DfAbortException(DfException):
    """Raised in a node, it drops the item without failing it."""


def count(subject: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise DfException(f"{subject} must be an integer of at least {least}, got {value!r}.")
    return int(value)


def check_call(complaint: str, function: Any, /, *arguments: Any, **options: Any) -> None:
    """Checks that the arguments fit the function, without calling it."""
    try:
        inspect.signature(function).bind(*arguments, **options)
    except TypeError as error:
        raise DfException(f"{complaint}: {error}.") from None


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise DfException(f"cannot read {path} as JSON: {error}.") from error


def field(path: Path, record: Any, name: str, kind: type) -> Any:
    """One required member of a JSON object."""
    if not isinstance(record, dict) or name not in record:
        raise DfException(f'{path}: expected an object with "{name}", got {record!r:.200}.')
    if not isinstance(record[name], kind):
        raise DfException(
            f'{path}: "{name}" must be of type {kind.__name__}, got {record[name]!r:.200}.'
        )
    return record[name]
