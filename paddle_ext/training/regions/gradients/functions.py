"""The gradients of activations, functions and arithmetic."""

from __future__ import annotations

import math
from collections.abc import Container
from typing import Any

import numpy as np

from ...._ir.nodes import IrNode, affine, make
from ...._ir.ops.functions import sign
from ...._ir.ops.logic import compare, where
from ...._paddle.ties import ties
from ..builders import FUNCTIONS, absent, as_function, several
from .table import ZERO, Partials, of_one, row_sums, rule, summed_to, times


@of_one(*(FUNCTIONS.keys() - {"sigmoid", "tanh"}))
def _activation(x: IrNode, y: IrNode, dy: IrNode) -> IrNode:
    """A clamp's gradient is found from y, which the next layer keeps anyway, so x can be freed."""
    seen = y if y.op == "clamp" else x
    return several("normalise_grad", [x.ndim, 2], seen, absent(), dy, **as_function(y))[0]


of_one("sigmoid")(lambda x, y, dy: times(dy, times(y, affine(y, -1, 1))))
of_one("tanh")(lambda x, y, dy: times(dy, affine(times(y, y), -1, 1)))
of_one("abs")(lambda x, y, dy: times(dy, sign(x)))
of_one("log_softmax")(lambda x, y, dy: make("subtract", dy, times(make("exp", y), row_sums(dy))))
of_one("softmax")(lambda x, y, dy: make("softmax_grad", y, dy))
of_one("affine")(
    lambda x, y, dy: affine(dy, y.attributes["scale"]) if y.attributes["scale"] != 1 else dy
)
of_one("exp")(lambda x, y, dy: times(dy, y))
of_one("log")(lambda x, y, dy: make("divide", dy, x))
of_one("erf")(
    lambda x, y, dy: times(dy, affine(make("exp", affine(times(x, x), -1)), 2 / math.sqrt(math.pi)))
)


def _where_positive(x: IrNode, then: Any, otherwise: Any) -> Any:
    return where(compare("less", ZERO, x), then, otherwise)


@of_one("elu")
def _elu(x: IrNode, y: IrNode, dy: IrNode) -> Any:
    return _where_positive(x, dy, times(dy, affine(make("exp", x), y.attributes["slope"])))


@of_one("softplus")
def _softplus(x: IrNode, y: IrNode, dy: IrNode) -> Any:
    u = affine(x, y.attributes["slope"])
    is_line = compare("less", np.array(y.attributes["threshold"], "float32"), u)
    return where(is_line, dy, times(dy, make("sigmoid", u)))


def _through_a_gate(x: IrNode, gate: IrNode, slope: IrNode, dy: IrNode) -> IrNode:
    """Of ``x * gate``, given the gate's slope."""
    return times(dy, make("add", times(slope, x), gate))


@of_one("mish")
def _mish(x: IrNode, y: IrNode, dy: IrNode) -> IrNode:
    gate = make("tanh", make("softplus", x, slope=1, threshold=20))
    return _through_a_gate(x, gate, times(affine(times(gate, gate), -1, 1), make("sigmoid", x)), dy)


@of_one("gelu_tanh")
def _gelu_by_tanh(x: IrNode, y: IrNode, dy: IrNode) -> IrNode:
    linear, square = math.sqrt(8 / math.pi), times(x, x)
    cubic = 0.044715 * linear
    gate = make("sigmoid", times(x, affine(square, cubic, linear)))
    slope = times(times(gate, affine(gate, -1, 1)), affine(square, 3 * cubic, linear))
    return _through_a_gate(x, gate, slope, dy)


@of_one("power")
def _power(x: IrNode, y: IrNode, dy: IrNode) -> IrNode:
    exponent = y.attributes["exponent"]
    return (
        times(dy, affine(make("power", x, exponent=exponent - 1), exponent))
        if exponent
        else affine(dy, 0)
    )


@rule("add", "subtract", "multiply", "divide")
def _arithmetic(y: IrNode, dy: IrNode, _: Container[IrNode]) -> Partials:
    a, b = y.inputs
    quotient = make("divide", dy, b)
    da, db = {
        "add": (dy, dy),
        "subtract": (dy, affine(dy, -1)),
        "multiply": (times(dy, b), times(dy, a)),
        "divide": (quotient, affine(times(quotient, y), -1)),
    }[y.op]
    yield from [(a, summed_to(a, da)), (b, summed_to(b, db))]


@rule("prelu")
def _prelu(y: IrNode, dy: IrNode, _: Container[IrNode]) -> Partials:
    x, slope = y.inputs
    yield x, _where_positive(x, dy, times(dy, slope))
    yield slope, summed_to(slope, times(dy, make("clamp", x, low=-math.inf, high=0)))


@rule("where")
def _where(y: IrNode, dy: IrNode, _: Container[IrNode]) -> Partials:
    condition, a, b = y.inputs
    yield a, summed_to(a, where(condition, dy, ZERO))
    yield b, summed_to(b, where(condition, ZERO, dy))


@rule("maximum", "minimum")
def _extreme_of_two(y: IrNode, dy: IrNode, _: Container[IrNode]) -> Partials:
    a, b = y.inputs
    pair = (b, a) if y.op == "maximum" else (a, b)
    at_a_tie = affine(dy, ties().maximum_gives_first)
    da = where(compare("less", *pair), dy, where(compare("equal", a, b), at_a_tie, ZERO))
    yield from [(a, summed_to(a, da)), (b, summed_to(b, make("subtract", dy, da)))]
