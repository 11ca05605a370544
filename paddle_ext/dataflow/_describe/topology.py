"""The checked structure of a graph: its inputs, its named nodes, and their order."""

from __future__ import annotations

import dataclasses
import graphlib
import itertools
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

from .._errors import DfException
from .._work import Step
from .batches import Batch, TimeBatch
from .nodes import FlowData, FlowNode, FlowOutput, Source, mark_used


@dataclasses.dataclass(frozen=True)
class Use:
    """One step of one node."""

    node: FlowNode
    step: Step

    @property
    def sources(self) -> list[Source]:
        return [self.node._sources[index] for index in self.step.inputs]

    @property
    def is_sink(self) -> bool:
        return self.node._is_sink(self.step)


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
        self.openers: dict[FlowNode, Callable[[], Any]] = {}
        self._steps_of: dict[FlowNode, list[Step]] = {}
        mark_used(self.outputs)
        self.arrange()

    def arrange(self) -> None:
        """Finds the graph in the nodes as they are wired now."""
        self.uses = self._in_order()
        self.inputs = list(
            dict.fromkeys(s for use in self.uses for s in use.sources if isinstance(s, FlowData))
        )
        self.names = _unique_names(list(dict.fromkeys(use.node for use in self.uses)))
        paces = self._paces()
        self.output_paces = [paces[self.producer(output)] for output in self.outputs]

    def producer(self, output: FlowOutput) -> Use:
        return next(use for use in self._uses(output.node) if output.index in use.step.outputs)

    def _uses(self, node: FlowNode) -> list[Use]:
        """Checks the node when it is first met."""
        if node not in self._steps_of:
            try:
                if node._point is None:
                    raise DfException("it has no process point; call add_process_point.")
                steps = node._point._steps(node.input_num, node.output_num)
                self.openers[node] = node._point._opener(node.input_num, node.output_num)
            except DfException as error:
                message = f"node {node._label!r}: {error.message}"
                raise DfException(message, error.error_code) from error
            self._steps_of[node] = steps
        return [Use(node, step) for step in self._steps_of[node] if step.inputs[0] in node._sources]

    def _in_order(self) -> list[Use]:
        """What the outputs need, and the sinks that hang from that."""
        needs: dict[Use, list[Use]] = {}
        pending = [self.producer(output) for output in reversed(self.outputs)]
        while pending:
            if (use := pending.pop()) in needs:
                continue
            needs[use] = [self.producer(s) for s in use.sources if isinstance(s, FlowOutput)]
            sinks = [node for s in use.sources if isinstance(s, FlowData) for node in s._sinks]
            pending += self._dead_ends([use.node, *sinks]) + needs[use][::-1]
        return list(graphlib.TopologicalSorter(needs).static_order())

    def _dead_ends(self, nodes: Iterable[FlowNode]) -> list[Use]:
        return [use for node in nodes for use in self._uses(node) if use.is_sink]

    def _paces(self) -> dict[Use, tuple[Hashable, ...]]:
        """A step's pace lists the generators and batches before it, which change the item count.

        A join takes one item from each input, so its inputs must all have the same pace.
        """
        paces: dict[Use, tuple[Hashable, ...]] = {}
        choices: dict[Use, set[FlowOutput]] = {}  # upstream of it, with a choice_output

        def choices_before(sources: Iterable[Source]) -> set[FlowOutput]:
            outputs = [source for source in sources if isinstance(source, FlowOutput)]
            own = {output for output in outputs if self.producer(output).step.keeps}
            return own.union(*(choices[self.producer(output)] for output in outputs))

        def pace(use: Use, index: int, source: Source) -> tuple[Hashable, ...]:
            upstream = () if isinstance(source, FlowData) else paces[self.producer(source)]
            batching = use.node._batching
            if (batch := batching.get(index)) is None:
                return upstream
            # A batch closes up the gaps that dropped values leave in any of its inputs.
            inputs = [use.node._sources[i] for i in use.step.inputs if batching.get(i) == batch]
            return *upstream, (_grouping(batch, use), frozenset(choices_before(inputs)))

        for use in self.uses:
            first, *others = (pace(use, *pair) for pair in zip(use.step.inputs, use.sources))
            if any(other != first for other in others):
                raise DfException(
                    f"node {self.names[use.node]!r}: its inputs pass through different generators "
                    "or batches, so their items would not line up; route them through the same "
                    "ones."
                )
            choices[use] = choices_before(use.sources)
            paces[use] = (*first, use) if use.step.is_generator else first
        return paces


def _grouping(batch: Batch, use: Use) -> Hashable:
    """Equal for batches that cut a stream at the same items, however they then join them."""
    if isinstance(batch, TimeBatch):
        return "time", batch.time_window, batch.drop_remainder
    # Batches that a clock cuts short differ from node to node.
    return "count", batch, use if batch.timeout else None


def _unique_names(nodes: Sequence[FlowNode]) -> dict[FlowNode, str]:
    """Default names depend only on the graph, so that a deploy file fits the next run too."""
    names: dict[str, FlowNode] = {}
    for node in sorted(nodes, key=lambda node: not (node._alias or node.name)):
        if node._label in names and (node._alias or node.name):
            raise DfException(f"two nodes are named {node._label!r}; rename one.")
        numbered = (f"{node._label}_{number}" for number in itertools.count(1))
        names[next(n for n in itertools.chain([node._label], numbered) if n not in names)] = node
    by_node = {node: name for name, node in names.items()}
    return {node: by_node[node] for node in nodes}
