"""Names that are here only so that a program written for CANN finds them."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar, cast

from ._errors import DfException

_Function = TypeVar("_Function", bound=Callable[..., Any])


def absence(feature: str, alternative: str) -> DfException:
    return DfException(f"CANN's {feature} is absent here; {alternative}.")


def absent(feature: str, alternative: str) -> Callable[..., NoReturn]:
    def refuse(*arguments: Any, **options: Any) -> NoReturn:
        raise absence(feature, alternative)

    return refuse


def no_effect(*arguments: Any, **options: Any) -> None:
    """Accepted for CANN's sake: it tunes something that needs no tuning here."""


def also_spelled(ours: str, theirs: str) -> Callable[[_Function], _Function]:
    """Lets a keyword argument go by CANN's name as well."""

    def decorate(function: _Function) -> _Function:
        @functools.wraps(function)
        def call(*arguments: Any, **options: Any) -> Any:
            renamed = {ours: options.pop(theirs)} if theirs in options else {}
            return function(*arguments, **options, **renamed)

        return cast(_Function, call)

    return decorate


FlowGraphProcessPoint = absent(
    "FlowGraphProcessPoint", "wire the inner graph's nodes into the outer graph"
)

# Values pass between threads as they are, and to Dask by pickle.
msg_type_register = types.SimpleNamespace(register=no_effect)
