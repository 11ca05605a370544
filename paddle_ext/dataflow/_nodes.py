"""The parts that users wire into a graph."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Union

from ._errors import DfException, count
from ._points import ProcessPoint
from ._values import Tensor, TensorDesc
from ._work import Step


class FlowData:
    """An input of a graph. ``feed_data`` holds its values to ``schema``."""

    def __init__(
        self, data_cls: type = Tensor, schema: TensorDesc | None = None, name: str | None = None
    ) -> None:
        if schema is not None and not isinstance(schema, TensorDesc):
            raise DfException(f"FlowData: schema must be a TensorDesc, got {schema!r}.")
        self.data_cls, self.schema, self.name = data_cls, schema, name


@dataclasses.dataclass(frozen=True)
class CountBatch:
    """Stacks ``batch_size`` items along a new first axis.

    ``slide_stride`` moves the window by fewer items than a batch. After ``timeout`` milliseconds a
    partial batch goes ahead, filled up with zeros when ``padding`` is set; 0 waits for ever.
    """

    batch_size: int = 0
    slide_stride: int = 0
    timeout: int = 0
    padding: bool = False


@dataclasses.dataclass(frozen=True, eq=False)
class Use:
    """A node wired to its inputs."""

    node: Node
    method: str | None
    output_num: int
    inputs: Sequence[Source]


@dataclasses.dataclass(frozen=True)
class FlowOutput:
    use: Use
    index: int


Source = Union[FlowData, FlowOutput]


class Node:
    """What FlowNode and the nodes of a @pyflow class share."""

    _is_stateful = False

    def __init__(self, name: str | None) -> None:
        self.name = name
        self._alias: str | None = None
        self._batching: Mapping[int, CountBatch] = {}
        self._wired_methods: set[str | None] = set()

    def set_alias(self, name: str) -> None:
        """Sets the node's name in the deploy file."""
        self._alias = name

    @property
    def _label(self) -> str:
        return self._alias or self.name or self._default_name()

    def _default_name(self) -> str:
        raise NotImplementedError

    def _opener(self) -> Callable[[], Any]:
        raise NotImplementedError

    def _step(self, use: Use) -> Step:
        raise NotImplementedError

    def _wire(
        self, method: str | None, input_num: int, output_num: int, inputs: Sequence[Any]
    ) -> Any:
        subject = f"node {self._label!r}" + (f", method {method}," if method else "")
        if len(inputs) != input_num:
            raise DfException(f"{subject} takes {input_num} inputs, got {len(inputs)}.")
        for index, source in enumerate(inputs):
            if not isinstance(source, (FlowData, FlowOutput)):
                raise DfException(
                    f"{subject} needs a FlowData or one output of a node as input {index}, got "
                    f"{type(source).__name__}."
                )
        if method in self._wired_methods:
            raise DfException(f"{subject} is already wired; make another node.")
        self._wired_methods.add(method)
        use = Use(self, method, output_num, inputs)
        outputs = tuple(FlowOutput(use, index) for index in range(output_num))
        return outputs[0] if output_num == 1 else outputs


class FlowNode(Node):
    """Runs one process point. Calling it with its inputs gives its output, or a tuple of them."""

    def __init__(self, input_num: int, output_num: int, name: str | None = None) -> None:
        super().__init__(name)
        self._point: ProcessPoint | None = None
        self.input_num = count(f"node {self._label!r}: input_num", input_num, 1)
        self.output_num = count(f"node {self._label!r}: output_num", output_num, 1)

    def __call__(self, *inputs: Source) -> Any:
        return self._wire(None, self.input_num, self.output_num, inputs)

    def add_process_point(self, pp: ProcessPoint) -> None:
        if not isinstance(pp, ProcessPoint) or self._point is not None:
            raise DfException(
                f"node {self._label!r} takes one FuncProcessPoint or GraphProcessPoint, got "
                f"{'a second' if self._point else repr(pp)}."
            )
        self._point = pp

    def map_input(
        self,
        node_input_index: int,
        pp: ProcessPoint,
        pp_input_index: int,
        input_attrs: Sequence[CountBatch] = (),
    ) -> None:
        """Puts a CountBatch in front of an input. Inputs reach the point in their own order."""
        subject = f"node {self._label!r}: map_input"
        if (
            pp is not self._point
            or node_input_index != pp_input_index
            or pp_input_index not in range(self.input_num)
        ):
            raise DfException(
                f"{subject} needs the node's own process point and one index below "
                f"{self.input_num} twice, "
                f"got {node_input_index!r} and {pp_input_index!r}."
            )
        if not isinstance(input_attrs, (list, tuple)) or [type(a) for a in input_attrs] not in (
            [],
            [CountBatch],
        ):
            raise DfException(
                f"{subject} takes a list of at most one CountBatch, got {input_attrs!r}."
            )
        for batch in input_attrs:
            count(f"{subject}: timeout", batch.timeout, 0)
            size = count(f"{subject}: batch_size", batch.batch_size, 1)
            if count(f"{subject}: slide_stride", batch.slide_stride, 0) > size:
                raise DfException(
                    f"{subject}: slide_stride must not exceed batch_size, got {batch}."
                )
            self._batching = {**self._batching, node_input_index: batch}

    def _default_name(self) -> str:
        return (self._point and self._point.name) or "node"

    def _opener(self) -> Callable[[], Any]:
        if self._point is None:
            raise DfException("it has no process point; call add_process_point.")
        return self._point._opener(self.input_num, self.output_num)

    def _step(self, use: Use) -> Step:
        return Step(self.output_num, is_generator=bool(self._point and self._point.is_generator))
