"""Finds what follows from a model's parameters alone, and has Paddle's own kernels compute it."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Mapping, Sequence

from .._ir.lowering import MOST_ELEMENTS, TOO_LARGE, Constants, is_too_large
from .._ir.ops import RULES
from .._ir.usage import Usage
from .._ir.whole import WHOLE_RULES
from .._paddle import Array
from .._paddle.evaluation import evaluate
from .._paddle.graph import Node, Value
from .isolation import Failed, isolated, one_line

# Their numbers are attributes, which their rules read. Paddle need not compute them.
_LITERALS = ("full", "full_int_array", "full_with_tensor")
# These have no rule, but like those that do they draw no random numbers and keep no state.
_PURE = frozenset(
    """cumprod diag dot eye index_put kron logspace
    fake_quantize_dequantize_abs_max fake_channel_wise_quantize_dequantize_abs_max
    """.split()  # noqa: SIM905
)


def fold(
    blocks: Sequence[Sequence[Node]],
    parameters: Mapping[str, Array],
    outputs: Collection[Value] = (),
) -> Constants:
    """The numbers of any of ``outputs`` are wanted too, as an exported file holds them."""
    usage = Usage(blocks)
    given: dict[Value, Array] = {}
    behind: dict[Value, int] = {}  # for each constant, how many stored elements it is made from
    makers: dict[Value, Node] = {}
    for node in itertools.chain(*blocks):
        made = [y for y in node.outputs if y]
        if not usage.changed.isdisjoint([*made, *node.reads()]):
            continue
        if node.type == "parameter" and node.attributes["parameter_name"] in parameters:
            given[made[0]] = parameters[node.attributes["parameter_name"]]
            behind[made[0]] = given[made[0]].size
        elif _is_pure(node) and all(x in behind for x in [*node.reads(), *node.overwrites]):
            stored = sum(behind[x] for x in set(node.reads()))
            behind.update(dict.fromkeys(made, min(stored, MOST_ELEMENTS**2)))
            makers.update(dict.fromkeys(made, node))

    constant = set(makers.values())
    computed = {node for node in constant if node.type not in _LITERALS or any(node.reads())}
    wanted = [
        y
        for y, node in makers.items()
        if node in computed
        and (
            y in outputs
            or any(r not in constant and r.type in WHOLE_RULES for r in usage.readers[y])
        )
    ]
    reasons = {makers[y]: TOO_LARGE for y in wanted if is_too_large(y.shape, behind[y])}
    wanted = [y for y in wanted if makers[y] not in reasons]

    def compute() -> list[Array | str]:
        return [
            TOO_LARGE
            if not isinstance(found, str) and is_too_large(found.shape, behind[y])
            else found
            for y, found in zip(wanted, _each_that_can_be(wanted, makers, given))
        ]

    try:
        outcomes = isolated(compute) if wanted else []
    except Failed as failure:
        if failure.is_transient:
            raise OSError(f"optimize: the model's constants were not computed: {failure}") from None
        outcomes = [f"Paddle cannot compute it alone ({failure})"] * len(wanted)
    arrays = {y: found for y, found in zip(wanted, outcomes) if not isinstance(found, str)}
    reasons.update({makers[y]: why for y, why in zip(wanted, outcomes) if isinstance(why, str)})
    return Constants(computed - reasons.keys(), arrays, reasons)


def _is_pure(node: Node) -> bool:
    is_known = node.type in RULES or node.type.removeprefix("legacy.") in _PURE
    return is_known and bool(node.handles) and node.attributes.get("is_test", True)


def _each_that_can_be(
    wanted: Sequence[Value], makers: Mapping[Value, Node], given: Mapping[Value, Array]
) -> list[Array | str]:
    """An op in a branch that is never taken may fail. It must not spoil the others."""
    nodes = _needed_for(wanted, makers)
    read = {x: given[x] for node in nodes for x in node.reads() if x in given}
    try:
        return [*evaluate(nodes, read, wanted)]
    except MemoryError:
        raise
    except Exception as error:  # Paddle has no error type of its own
        if len(wanted) == 1:
            return [f"Paddle cannot compute it alone ({one_line(error)})"]
    halves = wanted[: len(wanted) // 2], wanted[len(wanted) // 2 :]
    return [found for half in halves for found in _each_that_can_be(half, makers, given)]


def _needed_for(wanted: Collection[Value], makers: Mapping[Value, Node]) -> list[Node]:
    needed, nodes = set(wanted), []
    for node in reversed(dict.fromkeys(makers.values())):
        if not needed.isdisjoint(node.outputs):
            needed.update(node.reads())
            nodes.append(node)
    return nodes[::-1]
