"""What a node asks of whatever it runs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .._work import Step


class ProcessPoint:
    name: str | None = None
    is_class = False  # and so holds state

    def _steps(self, input_num: int, output_num: int) -> list[Step]:
        return [Step(range(input_num), range(output_num))]

    def _returns_nothing(self, method: str | None) -> bool:
        return False

    def _opener(self, input_num: int, output_num: int) -> Callable[[], Any]:
        """Checks the point against its node, and returns what makes the callable to run."""
        raise NotImplementedError
