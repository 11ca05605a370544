"""Finds the products whose rounding a later op could magnify.

Winograd's method, the FFT and integers round relative to the largest number nearby. So a window of
zeros gives noise, and a quiet number beside a loud one loses its digits. Few ops can show that:
steps, such as comparisons and casts, and poles, such as divisors, roots and logs. Each sends a
hazard back through the graph, to the products that feed it.
"""

from __future__ import annotations

import collections
import enum
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ..._ir.nodes import Exactness
from ..._paddle import Array
from ..._paddle.graph import Node, Value


class Hazard(enum.Flag):
    NONE = 0
    # A jump, as in `x > 0`. It goes back as far as the nearest products.
    STEP = enum.auto()
    # A pole, as in `log(x)`. Like STEP, but an exponential on the way stops it.
    POLE = enum.auto()
    # Small numbers must keep their digits. It passes through products, up to a bias or a norm.
    QUIET = enum.auto()
    # Like QUIET, but only a vector of zeros must stay zero, as before an argmax.
    ZERO = enum.auto()


_AT_A_POLE = Hazard.POLE | Hazard.QUIET


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_STEPS = _words(
    """equal not_equal less_than less_equal greater_than greater_equal equal_all isclose allclose
    logical_and logical_or logical_xor logical_not any all nonzero where_index floor ceil round
    trunc sign heaviside elementwise_heaviside thresholded_relu hardshrink hard_shrink remainder
    floor_divide searchsorted"""
)
_POLES = _words(
    "reciprocal sqrt rsqrt log log2 log10 log1p logit acos asin acosh asinh atanh atan2"
)
_POWERS = _words("pow elementwise_pow")
_PRODUCTS = _words("matmul bmm einsum linear_v2 mul rnn")
_EXPONENTIALS = _words("exp sigmoid softmax log_softmax softplus rnn")
_NORMS = _words("batch_norm layer_norm group_norm instance_norm")
_LENGTHS = _words("p_norm frobenius_norm var std")
_BREAK_TIES = _words("argmax argmin topk argsort")
_READ_ONLY_A_SHAPE = _words("full_like empty_like")
_LEAST_TO_AVERAGE = 16  # so many squares are small together only if they are all zeros


def _kind(node: Node) -> str:
    return node.type.removeprefix("legacy.").rstrip("_")


def _is_product(node: Node) -> bool:
    return _kind(node) in _PRODUCTS or "conv" in node.type


def _is_whole(x: Value) -> bool:
    return "int" in x.dtype or x.dtype == "bool"


def is_step(node: Node) -> bool:
    """Whether the least change in an input can make its output jump."""
    makes_whole = _kind(node) == "cast" and all(map(_is_whole, filter(None, node.outputs)))
    return makes_whole or _kind(node) in _STEPS


def _pools_whole_images(node: Node) -> bool:
    if _kind(node) not in ("mean", "sum", "pool2d") or len(node.inputs[0].shape) != 4:
        return False
    return all(y and y.shape and y.shape[2:] in ((), (1, 1)) for y in node.outputs[:1])


def exactness_of_products(
    blocks: Sequence[Sequence[Node]], constants: Mapping[Value, Array]
) -> dict[Node, Exactness]:
    analysis = _Analysis(list(itertools.chain(*blocks)), constants)
    needs = {node: analysis.hazard_after(node) for node in analysis.nodes if _is_product(node)}
    return {
        node: Exactness.DIRECT if hazard == Hazard.ZERO else Exactness.FLOAT32
        for node, hazard in needs.items()
        if hazard
    }


class _Analysis:
    def __init__(self, nodes: Sequence[Node], constants: Mapping[Value, Array]) -> None:
        self.nodes, self._constants = nodes, constants
        self._makers = {y: node for node in nodes for y in node.outputs}
        self._hazards: dict[Any, Hazard] = collections.defaultdict(lambda: Hazard.NONE)
        self._channels: dict[Any, set[int]] = collections.defaultdict(set)
        self._may_vanish, self._may_explode = set[Any](), set[Any]()
        for node in nodes:
            self._note_channels(node)
            self._note_extremes(node)
        has_grown = True
        while has_grown:  # a loop carries hazards round
            has_grown = False
            for node in reversed(nodes):
                for x, hazard in self._sent_back(node):
                    if not _is_whole(x) and hazard not in self._hazards[x.variable]:
                        self._hazards[x.variable] |= hazard
                        has_grown = True

    def _note_channels(self, node: Node) -> None:
        """Records, for each value, the channel counts of the nearest products before it."""
        counts = set[int]().union(*(self._channels[x.variable] for x in node.reads()))
        axis = 1 if "conv" in node.type and node.attributes.get("data_format") != "NHWC" else -1
        for y in filter(None, node.outputs):
            is_own = _is_product(node) and len(y.shape or ()) > 1
            self._channels[y.variable] |= {y.shape[axis]} if is_own and y.shape else counts

    def _note_extremes(self, node: Node) -> None:
        """A sum over a window vanishes where its input does, and a quotient by it explodes."""
        kind, reads = _kind(node), {x.variable for x in node.reads()}
        outputs = [y.variable for y in node.outputs if y and not _is_whole(y)]
        if kind in _EXPONENTIALS | _NORMS or self._sizes_of_averaged_squares(node):
            return
        if _is_product(node) or "pool" in kind or reads & self._may_vanish:
            self._may_vanish.update(outputs)
        divisor = self._divisor_of(node)
        if (divisor and divisor.variable in self._may_vanish) or (
            reads & self._may_explode and not _is_product(node)
        ):
            self._may_explode.update(outputs)

    def _divisor_of(self, node: Node) -> Any:
        kind = _kind(node)
        if kind in ("reciprocal", "rsqrt") or (kind in _POWERS and self._exponent(node) < 0):
            return node.inputs[0]
        return node.inputs[1] if kind == "divide" else None

    def hazard_after(self, node: Node) -> Hazard:
        total = Hazard.NONE
        for y in filter(None, [*node.outputs, *node.arguments]):
            total |= self._hazards[y.variable]
        return total

    def _sent_back(self, node: Node) -> Iterator[tuple[Value, Hazard]]:
        hazard, kind = self._passed_on(node, self.hazard_after(node)), _kind(node)
        if is_step(node):
            hazard |= Hazard.STEP | Hazard.QUIET
        elif kind in _POLES or (kind in _POWERS and not self._exponent(node) >= 1):
            hazard |= _AT_A_POLE
        elif kind == "layer_norm" or kind in _BREAK_TIES:  # noise would break a tie of zeros
            hazard |= Hazard.ZERO
        elif kind == "instance_norm" and len(node.inputs[0].shape) == 3:  # it lifts a quiet band
            hazard |= Hazard.QUIET
        elif kind == "divide":
            dividend, divisor = node.inputs
            yield divisor, _AT_A_POLE
            if divisor not in self._constants:
                yield (
                    dividend,
                    _AT_A_POLE if divisor.variable in self._may_vanish else Hazard.ZERO,
                )
        elif kind == "multiply":
            for x, factor in itertools.permutations(node.inputs):
                if factor.variable in self._may_explode:
                    yield x, _AT_A_POLE
        results = [x for body in node.blocks if body for x in body[-1].reads()]
        for x in node.reads() if not node.blocks else [*filter(None, node.inputs), *results]:
            yield x, hazard

    def _passed_on(self, node: Node, hazard: Hazard) -> Hazard:
        kind, smallness = _kind(node), Hazard.QUIET | Hazard.ZERO
        if not hazard or kind in _READ_ONLY_A_SHAPE:
            return Hazard.NONE
        if _is_product(node):
            hazard &= smallness
        if kind in _EXPONENTIALS:
            return hazard & Hazard.STEP
        if kind in _NORMS or self._adds_a_bias(node):
            return hazard & ~smallness
        if sizes := self._sizes_of_averaged_squares(node):
            is_at_risk = len(sizes) == 1 and hazard & ~Hazard.STEP
            return hazard & Hazard.STEP | (Hazard.ZERO if is_at_risk else Hazard.NONE)
        return hazard & ~Hazard.ZERO if _pools_whole_images(node) else hazard

    def _exponent(self, node: Node) -> float:
        """NaN if it is not one constant."""
        given = node.inputs[1] if len(node.inputs) > 1 else node.attributes.get("y", math.nan)
        found = self._constants.get(given, math.nan) if isinstance(given, Value) else given
        return float(np.min(found, initial=math.inf))

    def _adds_a_bias(self, node: Node) -> bool:
        """Whether it adds a constant vector. A single number would be an epsilon, not a bias."""
        if _kind(node) not in ("add", "subtract", "linear_v2"):
            return False
        addends = (self._constants.get(x) for x in node.inputs[-1 if _is_product(node) else 0 :])
        return any(
            each is not None and each.size > 1 and np.mean(each != 0) > 0.5 for each in addends
        )

    def _sizes_of_averaged_squares(self, node: Node) -> list[int]:
        """If it adds up many squares, as a norm does, the sizes of the reduced axes. Else empty.

        Only pixels and channels count. In audio, one frequency may be quiet at all times.
        """
        if _kind(node) in ("sum", "mean"):
            maker = self._makers.get(node.inputs[0])
            if not maker or not (
                _kind(maker) in ("square", "abs")
                or (_kind(maker) in _POWERS and self._exponent(maker) == 2)
                or (_kind(maker) == "multiply" and self._are_equal(*maker.inputs))
            ):
                return []
        elif _kind(node) not in _LENGTHS:
            return []
        x, y = node.inputs[0], node.outputs[0]
        reduced = collections.Counter(x.shape) - collections.Counter(y.shape or () if y else ())
        sizes = [n for n in reduced.elements() if n != 1]
        if len(sizes) == 1 and not self._could_be_channels(x, sizes[0]):
            return []
        return sizes if -1 in sizes or math.prod(sizes) >= _LEAST_TO_AVERAGE else []

    def _could_be_channels(self, x: Value, size: int) -> bool:
        """Whether ``size`` fits a product's channels, one head of them, or several concatenated."""
        counts = [n for n in self._channels[x.variable] if n > 1]
        return size > 0 and any(n % size == 0 or size % n == 0 for n in counts)

    def _are_equal(self, a: Value, b: Value) -> bool:
        """As the two factors of ``(x - mean) * (x - mean)`` are."""
        first, second = self._makers.get(a), self._makers.get(b)
        return a is b or bool(
            first
            and second
            and first.type == second.type == "subtract"
            and first.inputs == second.inputs
        )
