"""Which ops read each value of a model, and which values are changed in place."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Sequence

from .._paddle.graph import Node, Value


class Usage:
    def __init__(self, blocks: Sequence[Sequence[Node]]) -> None:
        self.readers: dict[Value | None, list[Node]] = collections.defaultdict(list)
        for node in itertools.chain(*blocks):
            for value in node.reads():
                self.readers[value].append(node)
        # An in-place op can count as making a new value, if its own block made the old one and
        # nothing reads that afterwards. `changed` holds the values for which that is not so.
        self.changed = set[Value]()
        place = {node: index for index, node in enumerate(itertools.chain(*blocks))}
        for block in blocks:
            fresh = {y for node in block if node.type != "parameter" for y in node.outputs}
            for node, x in [(each, x) for each in block for x in each.overwrites]:
                if x not in fresh or any(place[reader] > place[node] for reader in self.readers[x]):
                    self.changed.add(x)
