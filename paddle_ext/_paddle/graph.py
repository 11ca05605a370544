"""One small graph type for the programs of both IRs, in PIR's vocabulary."""

from __future__ import annotations

import abc
import dataclasses
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple


@dataclasses.dataclass(eq=False)
class Value:
    """Written once. A legacy variable that is overwritten becomes a new Value."""

    shape: tuple[int, ...] | None  # -1 for a size that is not known; None if not a dense tensor
    dtype: str
    handle: Any  # a PIR Value, or a legacy variable's name

    @property
    def variable(self) -> Any:
        """The same for every Value that a legacy variable takes, in any block."""
        return self.handle if isinstance(self.handle, str) else self


@dataclasses.dataclass(eq=False)
class Node:
    type: str  # without its dialect; "parameter" for a stored tensor
    # In PIR's order. Each is a Value, None, a literal that the legacy IR holds as an attribute, or
    # a list of Values.
    inputs: list[Any]
    outputs: list[Value | None]
    attributes: dict[str, Any]
    handles: list[Any]  # the program's own ops
    captured: list[Value] = dataclasses.field(default_factory=list)  # read by its nested blocks
    overwrites: list[Value] = dataclasses.field(default_factory=list)
    name: str = ""  # by which its user would find it
    blocks: list[list[Node]] = dataclasses.field(default_factory=list)  # under PIR, those inside it
    arguments: list[Value] = dataclasses.field(default_factory=list)  # of a PIR loop's body

    @property
    def is_feed(self) -> bool:
        """Whether its output is an input of the model."""
        return self.type in ("data", "feed")

    def reads(self) -> Iterator[Value]:
        for operand in (*self.inputs, self.captured):
            for item in operand if isinstance(operand, list) else [operand]:
                if isinstance(item, Value):
                    yield item


class Call(NamedTuple):
    """A custom op to insert. It takes over its outputs from the nodes that wrote them."""

    type: str
    inputs: Mapping[str, Value]
    outputs: Mapping[str, Value]
    attributes: Mapping[str, Any]


class Graph(abc.ABC):
    """A program's ops in order, and the edits that write through to the program."""

    frees_values: ClassVar[bool]  # whether a predictor frees each after its last reader

    def __init__(self, program: Any) -> None:
        self.program = program
        self.blocks: list[list[Node]] = []  # the outermost first

    @property
    def nodes(self) -> list[Node]:
        return [node for block in self.blocks for node in block]

    def bodies_of(self, node: Node) -> list[list[Node]]:
        """The blocks of a branch or a loop."""
        return node.blocks

    @abc.abstractmethod
    def add_parameter(self, name: str, size: int) -> Value:
        """Declares a stored float32 vector."""

    @abc.abstractmethod
    def insert(self, call: Call, before: Node) -> None: ...

    @abc.abstractmethod
    def interpose(self, call: Call, after: Node) -> None:
        """Puts a call between a node's output and its readers. It may read a feed too."""

    @abc.abstractmethod
    def insert_gradient(
        self, call: Call, upstream: Value, gradients: Sequence[Value | None], before: Node
    ) -> None:
        """Inserts the grad op of an inserted call. It takes over the gradients of the inputs."""

    def hoist_from_loops(self, types: Collection[str]) -> None:  # noqa: B027  only PIR's form can
        """Moves ops of these types in front of their loop, if no pass changes what they read."""

    def mend_kernels(self) -> None:  # noqa: B027  only PIR's form needs it
        """Spells out each op that Paddle's executors would run wrongly."""

    def declare_written(self, values: Sequence[Value], before: Node) -> None:
        """For inputs that an inserted call changes: later readers, such as a fetch, then wait."""
        raise NotImplementedError("only a PIR graph can")

    @abc.abstractmethod
    def remove(self, nodes: Sequence[Node], has_other_owners: bool) -> None:
        """Ends an edit. ``has_other_owners`` keeps a caller's variables, such as a fetch list."""
