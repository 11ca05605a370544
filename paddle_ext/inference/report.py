"""What became of a model's ops."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .._ir.lowering import FOLLOWS_A_VARYING_RANK
from .precision.choice import Outcome

_MOST_NAMES = 3


class Leftover(NamedTuple):
    """An op that stayed with Paddle."""

    op: str
    name: str  # its place in the model
    reason: str


@dataclasses.dataclass(repr=False)
class Report:
    """What ``optimize_saved`` or ``export`` did. Print it, or read its fields.

    Attributes:
        regions: How many ops of ours the model now holds. One is best.
        taken: How many of each of Paddle's ops went into them.
        left: The ``op``, ``name`` and ``reason`` of each op that stayed with Paddle.
        layers: Under int16 or int8, each layer's ``name`` and ``precision``, and the ``reason`` if
            that is wider than was asked.
        fresh_buffers: How many buffers each call copies, since Paddle could keep them for the next.
    """

    regions: int
    taken: collections.Counter[str]
    left: list[Leftover]
    layers: list[Outcome]
    fresh_buffers: int = 0

    def __repr__(self) -> str:
        taken = ", ".join(f"{count} {op}" for op, count in self.taken.most_common())
        lines = [f"took {sum(self.taken.values())} ops into {self.regions} region(s): {taken}"]
        lines += self.lines_of_left() or ["left no op to Paddle"]
        lines += _grouped(
            [(f"{{}} layer(s) in {kind}", why, name) for name, kind, why in self.layers]
        )
        return "\n".join(lines)

    def lines_of_left(self) -> list[str]:
        """The causes come first. One line stands for all the ops that only follow them."""
        causes = [each for each in self.left if each.reason != FOLLOWS_A_VARYING_RANK]
        lines = list(_grouped([(f"left {{}} {op}", why, name) for op, name, why in causes]))
        if followers := len(self.left) - len(causes):
            lines.append(f"left {followers} more op(s) after those: {FOLLOWS_A_VARYING_RANK}")
        return lines


def _grouped(entries: Sequence[tuple[str, str | None, str]]) -> Iterator[str]:
    """A line for each subject and reason, with the count in the subject's braces."""
    groups = collections.defaultdict(list)
    for subject, reason, name in entries:
        groups[subject, reason].append(name)
    for (subject, reason), names in sorted(groups.items(), key=lambda group: -len(group[1])):
        places = list(dict.fromkeys(filter(None, names)))
        shown = ", ".join(places[:_MOST_NAMES] + ["..."] * (len(places) > _MOST_NAMES))
        why = f": {reason}" + f" (at {shown})" * bool(places)
        yield subject.replace("{}", str(len(names)), 1) + why * bool(reason)
