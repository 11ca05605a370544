"""The parts that users wire into a graph."""

from __future__ import annotations

import collections
import copy
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, Union

from .._cann import absence, no_effect
from .._errors import DfException, count
from .._values import Tensor, TensorDesc
from .._work import Step
from .batches import Batch, CountBatch, TimeBatch
from .process_point import ProcessPoint

# CANN numbers the nodes of one name in the order they were made, until finalize.
cann_names: collections.Counter[str] = collections.Counter()


class FlowData:
    """An input of a graph. ``feed_data`` holds its values to ``schema``."""

    def __init__(
        self, data_cls: type = Tensor, schema: TensorDesc | None = None, name: str | None = None
    ) -> None:
        if schema is not None and not isinstance(schema, TensorDesc):
            raise DfException(f"FlowData: schema must be a TensorDesc, got {schema!r}.")
        self.data_cls, self.schema, self.name = data_cls, schema, name
        self._sinks: list[FlowNode] = []  # the nodes downstream that no output leads back to


@dataclasses.dataclass(frozen=True)
class FlowOutput:
    node: FlowNode
    index: int


Source = Union[FlowData, FlowOutput]


class FlowNode:
    """Runs one process point. Calling it with its inputs gives its output, or a tuple of them."""

    _cann_stem = "FlowNode"

    def __init__(self, input_num: int, output_num: int, name: str | None = None) -> None:
        self.name = name
        self._alias: str | None = None
        self._point: ProcessPoint | None = None
        self._sources: dict[int, Source] = {}
        self._batching: dict[int, Batch] = {}
        self._depth = 16
        self._used_outputs: set[int] = set()  # by other nodes, or by graphs
        self.input_num = count(f"node {self._label!r}: input_num", input_num, 1)
        self.output_num = count(f"node {self._label!r}: output_num", output_num, 0)
        stem = name or self._cann_stem
        self._cann_name = f"{stem}_{cann_names[stem]}" if cann_names[stem] else stem
        cann_names[stem] += 1

    def __call__(self, *inputs: Source) -> Any:
        return self._wire(Step(range(self.input_num), range(self.output_num)), *inputs)

    def add_process_point(self, pp: ProcessPoint) -> None:
        if not isinstance(pp, ProcessPoint) or self._point is not None:
            raise DfException(
                f"node {self._label!r} takes one FuncProcessPoint or GraphProcessPoint, got "
                f"{'a second; give that a node of its own' if self._point else repr(pp)}."
            )
        self._point = pp
        if self._sources and pp._returns_nothing(None):
            self._hang_from(list(self._sources.values()))

    def map_input(
        self,
        node_input_index: int,
        pp: ProcessPoint,
        pp_input_index: int,
        input_attrs: Sequence[Batch] | None = (),
    ) -> None:
        """Puts a batch in front of an input. Inputs reach the point in their own order."""
        subject = f"node {self._label!r}: map_input"
        self._check_mapping(subject, pp, node_input_index, pp_input_index, self.input_num)
        batches = input_attrs or []
        if not (
            isinstance(batches, (list, tuple))
            and len(batches) <= 1
            and all(isinstance(batch, (CountBatch, TimeBatch)) for batch in batches)
        ):
            raise DfException(
                f"{subject} takes a list of at most one CountBatch or TimeBatch, got {batches!r}."
            )
        for batch in batches:
            batch._check(subject)
            self._batching[node_input_index] = copy.copy(batch)

    def map_output(self, node_output_index: int, pp: ProcessPoint, pp_output_index: int) -> None:
        """Only checks its arguments, since outputs leave the point in their own order."""
        subject = f"node {self._label!r}: map_output"
        self._check_mapping(subject, pp, node_output_index, pp_output_index, self.output_num)

    def set_alias(self, name: str) -> FlowNode:
        """Sets the node's name in the deploy file, and returns the node."""
        self._alias = name
        return self

    def set_attr(self, attr_name: str, attr_value: Any) -> None:
        """``_flow_attr_depth`` is how many items the queue of each input holds."""
        if attr_name == "_flow_attr_depth":
            self._depth = count(f"node {self._label!r}: {attr_name}", attr_value, 1)
        elif attr_name != "_flow_attr" and (attr_name, attr_value) != _ONLY_POLICY:
            raise absence(
                f"node attribute {attr_name}={attr_value!r}",
                "queues are FIFO, and '_flow_attr_depth' sets their size",
            )

    # Whichever replica is free takes the next item.
    set_balance_scatter = set_balance_gather = no_effect

    @property
    def _label(self) -> str:
        return self._alias or self.name or (self._point and self._point.name) or "node"

    def _check_mapping(self, subject: str, pp: Any, ours: int, theirs: int, limit: int) -> None:
        if pp is not self._point or ours not in range(limit):
            raise DfException(
                f"{subject} needs the node's own process point and an index below {limit}, got "
                f"{ours!r}."
            )
        if ours != theirs:
            raise absence(f"reordering ({subject})", "wire the node in the order of its point")

    def _wire(self, step: Step, *inputs: Any) -> Any:
        subject = f"node {self._label!r}" + (f", method {step.method}," if step.method else "")
        if len(inputs) != len(step.inputs):
            raise DfException(f"{subject} takes {len(step.inputs)} inputs, got {len(inputs)}.")
        for index, source in enumerate(inputs):
            if not isinstance(source, (FlowData, FlowOutput)):
                raise DfException(
                    f"{subject} needs a FlowData or one output of a node as input {index}, got "
                    f"{type(source).__name__}."
                )
        if self._sources.keys() & step.inputs:
            raise DfException(f"{subject} is already wired; make another node.")
        self._sources.update(zip(step.inputs, inputs))
        mark_used(inputs)
        outputs = tuple(FlowOutput(self, index) for index in step.outputs)
        if self._is_sink(step):
            self._hang_from(inputs)
        return outputs[0] if len(outputs) == 1 else outputs or None

    def _is_sink(self, step: Step) -> bool:
        """Whether it is wired only for what it does: it has no result that anything uses."""
        if not step.outputs:
            return True
        is_void = self._point is not None and self._point._returns_nothing(step.method)
        return is_void and self._used_outputs.isdisjoint(step.outputs)

    def _hang_from(self, sources: Sequence[Source]) -> None:
        for data in _origins(sources):
            data._sinks.append(self)


def mark_used(sources: Sequence[Source]) -> None:
    for source in sources:
        if isinstance(source, FlowOutput):
            source.node._used_outputs.add(source.index)


_ONLY_POLICY = "_flow_attr_enqueue_policy", "FIFO"


def _origins(sources: Sequence[Source]) -> Iterator[FlowData]:
    pending, seen = list(sources), set()
    while pending:
        if (source := pending.pop()) not in seen:
            seen.add(source)
            if isinstance(source, FlowData):
                yield source
            else:
                pending += source.node._sources.values()
