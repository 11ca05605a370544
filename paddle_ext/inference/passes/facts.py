"""What a pass may ask of the graph around a term."""

from __future__ import annotations

import collections
from collections.abc import Sequence

from ..terms import Term

# Each of these rounds otherwise than Paddle's kernel for it does.
_ROUNDS_IN_ITS_OWN_WAY = frozenset(
    """conv conv_transpose linear matmul layer_norm softmax sigmoid swish gelu gelu_tanh tanh mish
    hardsigmoid hardswish lstm gru layer normalise""".split()  # noqa: SIM905
)


class Facts:
    def __init__(self, outputs: Sequence[Term], terms: Sequence[Term]) -> None:
        # Reading only a size does not count: no pass changes a term's shape.
        self._readers = collections.Counter(
            [*outputs, *(x for term in terms if term.op != "extent" for x in term.inputs)]
        )
        self._rounded: set[Term] = set()
        for term in terms:
            if term.dtype == "float32" and (
                term.op in _ROUNDS_IN_ITS_OWN_WAY or not self._rounded.isdisjoint(term.inputs)
            ):
                self._rounded.add(term)

    def is_read_once(self, term: Term) -> bool:
        return self._readers[term] == 1

    def is_rounded(self, term: Term) -> bool:
        """Whether it already differs from Paddle's by rounding, so that one more cannot show.

        Any other must keep its bits: ``floor(x / 41)`` is not ``floor(x * (1 / 41))``.
        """
        return term in self._rounded

    def replace(self, term: Term, better: Term) -> None:
        """Counts may only err upwards; the next sweep makes them exact."""
        if better not in self._readers:
            self._readers.update(x for x in better.inputs if x not in term.inputs)
        self._readers[better] += self._readers[term] - (better in term.inputs)
        if term in self._rounded:
            self._rounded.add(better)
