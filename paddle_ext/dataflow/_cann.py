"""Names that are here only so that a program written for CANN finds them."""

from __future__ import annotations

import types
from collections.abc import Callable
from typing import Any, NoReturn

from ._errors import DfException


def absence(feature: str, alternative: str) -> DfException:
    return DfException(f"CANN's {feature} is absent here; {alternative}.")


def absent(feature: str, alternative: str) -> Callable[..., NoReturn]:
    def refuse(*arguments: Any, **options: Any) -> NoReturn:
        raise absence(feature, alternative)

    return refuse


def no_effect(*arguments: Any, **options: Any) -> None:
    """Accepted for CANN's sake: it tunes something that needs no tuning here."""


FlowGraphProcessPoint = absent(
    "FlowGraphProcessPoint", "wire the inner graph's nodes into the outer graph"
)

# Values pass between threads as they are, and to Dask by pickle.
msg_type_register = types.SimpleNamespace(register=no_effect)
