"""Lowers a model that must run with no Paddle at all, its control flow included."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._paddle import Array
from .._paddle.graph import Node, Value
from .lowering import Constants, Lowering, is_too_large
from .nodes import IrNode, expand, tensor
from .ops import RULES, control

WHOLE_RULES = {**RULES, **control.RULES}

# These treat each element alone, so they take any rank.
_ELEMENTWISE = frozenset(
    "abs assign cast clip exp gelu log relu scale sigmoid sqrt tanh".split()  # noqa: SIM905
)


class WholeLowering(Lowering):
    """It takes the result of ``functional``. With no regions, it has none of their limits."""

    def __init__(
        self,
        nodes: Sequence[Node],
        outputs: Sequence[Value],
        parameters: Mapping[str, Array],
        constants: Constants,
    ) -> None:
        self._outputs = set(outputs)
        # What Paddle could not compute ahead of time gets its rule, like any other op.
        super().__init__([nodes], parameters, WHOLE_RULES, constants=constants._replace(reasons={}))

    def _is_read(self, value: Value | None) -> bool:
        return value in self._outputs or super()._is_read(value)

    def _fate_of_a_squeeze(self, result: Value | None) -> str:
        """An error for a size that the export did not expect is better than no model at all."""
        return "free" if self._takes_any_rank(result) else "assumed"

    def _takes_any_rank(self, value: Value | None) -> bool:
        return all(
            reader.inputs[0] is value
            and (
                reader.type == "reshape"
                or (reader.type in _ELEMENTWISE and self._takes_any_rank(reader.outputs[0]))
            )
            for reader in self._usage.readers[value]
        )

    def _folds(self, node: Node, results: dict[Value, Any]) -> bool:
        """A large fill is stored as one number. An array keeps its rank, whatever is declared."""
        for output, array in results.items():
            if isinstance(array, np.ndarray) and is_too_large(array.shape) and 0 in array.strides:
                core = array[tuple(slice(None if step else 1) for step in array.strides)]
                filled = expand(tensor(core, output.dtype), array.shape)
                assert isinstance(filled, IrNode)
                results[output] = dataclasses.replace(filled, shape=array.shape)
        return not any(isinstance(result, IrNode) for result in results.values())

    def _check_limits(self, reads: Sequence[Value], results: int) -> None:
        pass
