"""The checked structure of a graph: its inputs, its named nodes, and their order."""

from __future__ import annotations

import graphlib
import itertools
from collections.abc import Hashable, Sequence
from typing import Any

from ._errors import DfException
from ._nodes import FlowData, FlowOutput, Node, Source, Use


class Topology:
    def __init__(self, outputs: Any) -> None:
        if (
            not isinstance(outputs, (list, tuple))
            or not outputs
            or not all(isinstance(o, FlowOutput) for o in outputs)
        ):
            raise DfException(
                f"FlowGraph: outputs must be a list of node outputs, got {outputs!r:.200}."
            )
        self.outputs: list[FlowOutput] = list(outputs)
        self.uses = _in_order(outputs)
        self.inputs = list(
            dict.fromkeys(s for use in self.uses for s in use.inputs if isinstance(s, FlowData))
        )
        self.names = _unique_names(list(dict.fromkeys(use.node for use in self.uses)))
        self.openers = {}
        for node, name in self.names.items():
            try:
                self.openers[node] = node._opener()
            except DfException as error:
                raise DfException(f"node {name!r}: {error.message}", error.error_code) from error
        paces = self._paces()
        self.output_paces = [paces[output.use] for output in self.outputs]

    def _paces(self) -> dict[Use, tuple[Hashable, ...]]:
        """A join takes one item from each input, so they must all arrive at the same pace."""
        paces: dict[Use, tuple[Hashable, ...]] = {}

        def pace(use: Use, index: int, source: Source) -> tuple[Hashable, ...]:
            upstream = () if isinstance(source, FlowData) else paces[source.use]
            batch = use.node._batching.get(index)
            # Batches that a clock cuts short differ from node to node.
            return (*upstream, (batch, use if batch.timeout else None)) if batch else upstream

        for use in self.uses:
            first, *others = (pace(use, index, source) for index, source in enumerate(use.inputs))
            if any(other != first for other in others):
                raise DfException(
                    f"node {self.names[use.node]!r}: its inputs pass through different generators "
                    "or batches, "
                    "so their items would not line up; route them through the same ones."
                )
            paces[use] = (*first, use) if use.node._step(use).is_generator else first
        return paces


def _in_order(outputs: Sequence[FlowOutput]) -> list[Use]:
    needs: dict[Use, list[Use]] = {}
    pending = [output.use for output in reversed(outputs)]
    while pending:
        if (use := pending.pop()) not in needs:
            needs[use] = [source.use for source in use.inputs if isinstance(source, FlowOutput)]
            pending += reversed(needs[use])
    return list(graphlib.TopologicalSorter(needs).static_order())


def _unique_names(nodes: Sequence[Node]) -> dict[Node, str]:
    """Default names depend only on the graph, so that a deploy file fits the next run too."""
    names: dict[str, Node] = {}
    for node in sorted(nodes, key=lambda node: not (node._alias or node.name)):
        if node._label in names and (node._alias or node.name):
            raise DfException(f"two nodes are named {node._label!r}; rename one.")
        numbered = (f"{node._label}_{number}" for number in itertools.count(1))
        names[next(n for n in itertools.chain([node._label], numbered) if n not in names)] = node
    by_node = {node: name for name, node in names.items()}
    return {node: by_node[node] for node in nodes}
