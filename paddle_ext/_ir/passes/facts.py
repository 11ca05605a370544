"""What a pass may ask of the graph around a node."""

from __future__ import annotations

import collections
from collections.abc import Sequence

from ..nodes import IrNode

# Each of these rounds otherwise than Paddle's kernel for it does.
_ROUNDS_IN_ITS_OWN_WAY = frozenset(
    """conv conv_transpose linear matmul attention layer_norm softmax sigmoid swish gelu
    gelu_tanh tanh mish hardsigmoid hardswish lstm gru layer normalise""".split()  # noqa: SIM905
)


class Facts:
    def __init__(self, outputs: Sequence[IrNode], nodes: Sequence[IrNode]) -> None:
        # Reading only a size does not count: no pass changes a node's shape.
        self._readers = collections.Counter(
            [*outputs, *(x for node in nodes if node.op != "extent" for x in node.inputs)]
        )
        self._rounded: set[IrNode] = set()
        for node in nodes:
            if node.dtype == "float32" and (
                node.op in _ROUNDS_IN_ITS_OWN_WAY or not self._rounded.isdisjoint(node.inputs)
            ):
                self._rounded.add(node)

    def is_read_once(self, node: IrNode) -> bool:
        return self._readers[node] == 1

    def is_rounded(self, node: IrNode) -> bool:
        """Whether it already differs from Paddle's by rounding, so that one more cannot show.

        Any other must keep its bits: ``floor(x / 41)`` is not ``floor(x * (1 / 41))``.
        """
        return node in self._rounded

    def replace(self, node: IrNode, better: IrNode) -> None:
        """May count too many readers, which only puts a pass off until the next sweep."""
        if better not in self._readers:
            self._readers.update(x for x in better.inputs if x not in node.inputs)
        self._readers[better] += self._readers[node] - (better in node.inputs)
        if node in self._rounded:
            self._rounded.add(better)
