"""Each op's gradient, in the runtime's own ops.

A rule takes a node, its gradient, and the nodes that want one. It yields pairs of an earlier node
and a partial gradient for it. One that nobody wants is never written, so it costs nothing.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Container, Iterator, Sequence
from typing import Any

import numpy as np

from ..._ir.nodes import (
    IrNode,
    affine,
    cast,
    concat,
    expand,
    extents,
    in_order,
    make,
    reshape,
    size,
    take,
    transpose,
    typed,
)
from ..._ir.ops.functions import sign
from ..._ir.ops.images import by_channel
from ..._ir.ops.logic import compare, where
from ..._ir.ops.operands import need
from ..._ir.ops.products import matmul
from ..._paddle.ties import ties
from .builders import (
    FUNCTIONS,
    absent,
    as_function,
    function_of,
    geometry_of,
    is_absent,
    layer,
    layer_grad,
    several,
    zeros,
)
from .partials import OfSlice, Partial, ThroughNorm, total

Partials = Iterator[tuple[IrNode, Any]]
Rule = Callable[[IrNode, Any, Container[IrNode]], Partials]

_RULES: dict[str, Rule] = {}
# These need no rule. A norm's rule skips its moments and coefficients, and gives the gradients
# of its scale, bias and input directly.
_INERT = (
    "value",
    "input",
    "constant",
    "from_size",
    "detach",
    "cast",  # of booleans or integers
    "moments",
    "coefficients",
    "dropout_mask",
)


def is_differentiable(node: IrNode) -> bool:
    if node.op == "grid_sample":
        return not node.attributes["nearest"] and node.attributes["outside"] == "zeros"
    if node.op == "pad":
        return "pads" in node.attributes
    if node.dtype != "float32":
        return node.op in (
            "value",
            "input",
            "constant",
            "compare",
            "integer",
            "cast",
            "arange",
            "from_size",
            "unsqueeze",
        ) or (node.dtype == "size" and node.op != "read_size")
    return node.op in (*_RULES, *_INERT)


def gradients(
    outputs: Sequence[IrNode], upstream: Sequence[IrNode | None], inputs: Sequence[IrNode]
) -> list[IrNode | None]:
    """The gradients of ``inputs``, given those of the outputs. None where there is none.

    The outputs may themselves be gradients. Raises Unsupported if one of their ops has no rule.
    """
    nodes, wanted = in_order(outputs), set(inputs)
    for node in nodes:
        if node.op != "detach" and node.dtype == "float32" and not wanted.isdisjoint(node.inputs):
            wanted.add(node)
    partials: dict[IrNode, list[Partial]] = {}
    for node, given in zip(outputs, upstream):
        if given and node in wanted:
            partials.setdefault(node, []).append(given)
    for node in reversed(nodes):
        if node.op == "input" or not (own := partials.get(node)):
            continue
        need(node.op in _RULES, "it has no second derivative")
        is_left_to_layer = (
            node.op == "layer"
            and node.inputs[2].ndim == 4
            and [type(s) for s in own] == [ThroughNorm]
        )
        for source, partial in _RULES[node.op](
            node, own[0] if is_left_to_layer else total(node, own), wanted
        ):
            if source in wanted:
                partials.setdefault(source, []).append(partial)
    return [total(x, partials[x]) if x in partials else None for x in inputs]


def _rule(*ops: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        _RULES.update(dict.fromkeys(ops, function))
        return function

    return register


def _of_one(*ops: str) -> Callable[[Callable[..., Any]], None]:
    """For a rule ``(x, y, dy) -> dx``, where x is the op's first input and y its result."""

    def register(function: Callable[..., Any]) -> None:
        _rule(*ops)(lambda y, dy, _: iter([(y.inputs[0], function(y.inputs[0], y, dy))]))

    return register


def _row(matrix: IrNode, index: int) -> Any:
    return reshape(take(matrix, 0, index, index + 1), [-1])


def _before_norm(z: IrNode, coefficients: IrNode, du: IrNode, dnorm: IrNode) -> Partials:
    if is_absent(coefficients):
        yield z, du
        return
    _, scale, bias, *_ = coefficients.inputs
    yield from [
        (z, ThroughNorm(du, z, coefficients, dnorm)),
        (bias, _row(dnorm, 0)),
        (scale, _row(dnorm, 1)),
    ]


@_rule("layer")
def _layer(z: IrNode, dz: IrNode | ThroughNorm, wanted: Container[IrNode]) -> Partials:
    x, norm, weight, bias = z.inputs
    du, dnorm, dweight, dbias = layer_grad(
        x,
        norm,
        weight,
        *([dz] if isinstance(dz, IrNode) else dz),
        **geometry_of(z),
        **function_of(z),
        uses_batch=not isinstance(dz, IrNode) and dz.uses_batch,
        wants=[x in wanted or norm in wanted, weight in wanted, bias in wanted],
    )
    yield from [*_before_norm(x, norm, du, dnorm), (weight, dweight), (bias, dbias)]


@_rule("layer_grad")
def _transposed_convolution(y: IrNode, dy: IrNode, _: Container[IrNode]) -> Partials:
    weight, x = y.inputs[2:4]
    yield x, layer(dy, weight, **geometry_of(y))
    yield weight, layer_grad(dy, absent(), weight, x, wants=[0, 1, 0], **geometry_of(y))[2]


@_rule("normalise")
def _normalise(a: IrNode, da: IrNode, _: Container[IrNode]) -> Partials:
    yield from _before_norm(
        *a.inputs, *several("normalise_grad", [4, 2], *a.inputs, da, **a.attributes)
    )


@_of_one(*(FUNCTIONS.keys() - {"sigmoid", "tanh"}))
def _activation(x: IrNode, y: IrNode, dy: IrNode) -> IrNode:
    """A clamp's gradient is found from y, which the next layer keeps anyway, so x can be freed."""
    seen = y if y.op == "clamp" else x
    return several("normalise_grad", [x.ndim, 2], seen, absent(), dy, **as_function(y))[0]


@_rule("layer_norm")
def _layer_norm(y: IrNode, dy: IrNode, _: Container[IrNode]) -> Partials:
    x, scale, bias = y.inputs
    dx, dnorm = several("layer_norm_grad", [x.ndim, 2], x, dy, scale, **y.attributes)
    yield from [(x, dx), (bias, _row(dnorm, 0)), (scale, _row(dnorm, 1))]


_times = functools.partial(make, "multiply")
_ZERO = np.zeros((), "float32")
_of_one("sigmoid")(lambda x, y, dy: _times(dy, _times(y, affine(y, -1, 1))))
_of_one("tanh")(lambda x, y, dy: _times(dy, affine(_times(y, y), -1, 1)))
_of_one("abs")(lambda x, y, dy: _times(dy, sign(x)))
_of_one("log_softmax")(lambda x, y, dy: make("subtract", dy, _times(make("exp", y), _row_sums(dy))))
_of_one("softmax")(lambda x, y, dy: make("softmax_grad", y, dy))
_of_one("affine")(
    lambda x, y, dy: affine(dy, y.attributes["scale"]) if y.attributes["scale"] != 1 else dy
)
_of_one("exp")(lambda x, y, dy: _times(dy, y))
_of_one("log")(lambda x, y, dy: make("divide", dy, x))
_of_one("erf")(
    lambda x, y, dy: _times(
        dy, affine(make("exp", affine(_times(x, x), -1)), 2 / math.sqrt(math.pi))
    )
)


def _row_sums(x: IrNode) -> IrNode:
    return make("sum", x, axes=[x.ndim - 1])


def _where_positive(x: IrNode, then: Any, otherwise: Any) -> Any:
    return where(compare("less", _ZERO, x), then, otherwise)


@_of_one("elu")
def _elu(x: IrNode, y: IrNode, dy: IrNode) -> Any:
    return _where_positive(x, dy, _times(dy, affine(make("exp", x), y.attributes["slope"])))


@_of_one("softplus")
def _softplus(x: IrNode, y: IrNode, dy: IrNode) -> Any:
    u = affine(x, y.attributes["slope"])
    is_line = compare("less", np.array(y.attributes["threshold"], "float32"), u)
    return where(is_line, dy, _times(dy, make("sigmoid", u)))


def _through_a_gate(x: IrNode, gate: IrNode, slope: IrNode, dy: IrNode) -> IrNode:
    """Of ``x * gate``, given the gate's slope."""
    return _times(dy, make("add", _times(slope, x), gate))


@_of_one("mish")
def _mish(x: IrNode, y: IrNode, dy: IrNode) -> IrNode:
    gate = make("tanh", make("softplus", x, slope=1, threshold=20))
    return _through_a_gate(
        x, gate, _times(affine(_times(gate, gate), -1, 1), make("sigmoid", x)), dy
    )


@_of_one("gelu_tanh")
def _gelu_by_tanh(x: IrNode, y: IrNode, dy: IrNode) -> IrNode:
    linear, square = math.sqrt(8 / math.pi), _times(x, x)
    cubic = 0.044715 * linear
    gate = make("sigmoid", _times(x, affine(square, cubic, linear)))
    slope = _times(_times(gate, affine(gate, -1, 1)), affine(square, 3 * cubic, linear))
    return _through_a_gate(x, gate, slope, dy)


@_of_one("power")
def _power(x: IrNode, y: IrNode, dy: IrNode) -> IrNode:
    exponent = y.attributes["exponent"]
    return (
        _times(dy, affine(make("power", x, exponent=exponent - 1), exponent))
        if exponent
        else affine(dy, 0)
    )


def _summed_to(x: IrNode, gradient: Any) -> Any:
    """Undoes a broadcast of x. If there was none, the runtime drops the sum."""
    shape = [*[1] * (gradient.ndim - x.ndim), *extents(x)]
    summed = make("sum_to", gradient, *map(size, shape))
    return summed if x.ndim == gradient.ndim else reshape(summed, extents(x))


@_rule("add", "subtract", "multiply", "divide")
def _arithmetic(y: IrNode, dy: IrNode, _: Container[IrNode]) -> Partials:
    a, b = y.inputs
    quotient = make("divide", dy, b)
    da, db = {
        "add": (dy, dy),
        "subtract": (dy, affine(dy, -1)),
        "multiply": (_times(dy, b), _times(dy, a)),
        "divide": (quotient, affine(_times(quotient, y), -1)),
    }[y.op]
    yield from [(a, _summed_to(a, da)), (b, _summed_to(b, db))]


@_rule("prelu")
def _prelu(y: IrNode, dy: IrNode, _: Container[IrNode]) -> Partials:
    x, slope = y.inputs
    yield x, _where_positive(x, dy, _times(dy, slope))
    yield slope, _summed_to(slope, _times(dy, make("clamp", x, low=-math.inf, high=0)))


@_rule("where")
def _where(y: IrNode, dy: IrNode, _: Container[IrNode]) -> Partials:
    condition, a, b = y.inputs
    yield a, _summed_to(a, where(condition, dy, _ZERO))
    yield b, _summed_to(b, where(condition, _ZERO, dy))


@_rule("maximum", "minimum")
def _extreme_of_two(y: IrNode, dy: IrNode, _: Container[IrNode]) -> Partials:
    a, b = y.inputs
    pair = (b, a) if y.op == "maximum" else (a, b)
    at_a_tie = affine(dy, ties().maximum_gives_first)
    da = where(compare("less", *pair), dy, where(compare("equal", a, b), at_a_tie, _ZERO))
    yield from [(a, _summed_to(a, da)), (b, _summed_to(b, make("subtract", dy, da)))]


@_of_one("max", "min")
def _extreme(x: IrNode, y: IrNode, dy: IrNode) -> Any:
    holds_it = compare("equal", x, y)
    if ties().max_shares:
        dy = make("divide", dy, make("sum", cast(holds_it, "float32"), **y.attributes))
    return where(holds_it, dy, _ZERO)


@_rule("matmul")
def _matmul(y: IrNode, dy: IrNode, _: Container[IrNode]) -> Partials:
    a, b = y.inputs
    yield a, _summed_to(a, matmul(dy, b, transpose_y=True))
    yield b, _summed_to(b, matmul(a, dy, transpose_x=True))


_of_one("expand")(lambda x, y, dy: _summed_to(x, dy))
_of_one("sum", "sum_to")(lambda x, y, dy: expand(dy, extents(x)))


@_of_one("mean")
def _mean(x: IrNode, y: IrNode, dy: IrNode) -> Any:
    count = size(math.prod(extents(x)[axis] for axis in y.attributes["axes"]))
    return expand(make("divide", dy, typed("from_size", "float32", count)), extents(x))


_of_one("reshape", "squeeze", "unsqueeze")(lambda x, y, dy: reshape(dy, extents(x)))
_of_one("transpose")(lambda x, y, dy: transpose(dy, np.argsort(y.attributes["order"]).tolist()))


@_of_one("slice")
def _slice(x: IrNode, y: IrNode, dy: IrNode) -> Any:
    axis, step = y.attributes["axis"], y.attributes["step"]
    if step == 1:
        return OfSlice(y, dy)
    shape, (begin, count) = (
        extents(x),
        (extents(each)[axis] for each in (take(x, axis, 0, y.inputs[1]), dy)),
    )

    def sized(*lengths: Any) -> list[Any]:
        return [*shape[:axis], *lengths, *shape[axis + 1 :]]

    spaced = concat([reshape(dy, sized(count, 1)), zeros(sized(count, step - 1))], axis + 1)
    parts = [
        zeros(sized(begin)),
        reshape(spaced, sized(count * step)),
        zeros(sized((shape[axis] - begin - count * step).at_least(0))),
    ]
    return take(concat(parts, axis), axis, 0, shape[axis])


@_of_one("pad")
def _pad(x: IrNode, y: IrNode, dy: Any) -> Any:
    pads = y.attributes["pads"]
    for axis, (before, after) in enumerate(zip(pads[::2], pads[1::2])):
        if before or after:
            dy = take(dy, axis, before, before + extents(x)[axis])
    return dy


@_rule("concat")
def _concat(y: IrNode, dy: IrNode, _: Container[IrNode]) -> Partials:
    axis, begin = y.attributes["axis"], 0
    for part in y.inputs:
        end = begin + extents(part)[axis]
        yield part, take(dy, axis, begin, end)
        begin = end


@_of_one(
    "average_pool",
    "max_pool",
    "adaptive_average_pool",
    "adaptive_max_pool",
    "resize_nearest",
    "resize_bilinear",
)
def _sampling(x: IrNode, y: IrNode, dy: IrNode) -> IrNode:
    return make(f"{y.op}_grad", *y.inputs, dy, **y.attributes)


@_rule("grid_sample")
def _grid_sample(y: IrNode, dy: IrNode, _: Container[IrNode]) -> Partials:
    aligns = y.attributes["align_corners"]
    yield from zip(
        y.inputs, several("grid_sample_grad", [4, 4], *y.inputs, dy, align_corners=aligns)
    )


# The gradients of gradients. Dygraph's ops need them wherever Paddle has second derivatives.


@_rule(
    "average_pool_grad", "adaptive_average_pool_grad", "resize_nearest_grad", "resize_bilinear_grad"
)
def _linear_sampling_grad(dx: IrNode, seed: IrNode, _: Container[IrNode]) -> Partials:
    _x, *sizes, dy = dx.inputs
    yield dy, make(dx.op.removesuffix("_grad"), seed, *sizes, **dx.attributes)


@_rule("softmax_grad")
def _softmax_grad(dx: IrNode, seed: IrNode, _: Container[IrNode]) -> Partials:
    y, dy = dx.inputs
    centred = make("subtract", dy, _row_sums(_times(y, dy)))
    yield y, make("subtract", _times(seed, centred), _times(dy, _row_sums(_times(y, seed))))
    yield dy, make("softmax_grad", y, seed)


@_rule("normalise_grad")
def _activation_grad(dx: IrNode, seed: IrNode, _: Container[IrNode]) -> Partials:
    x, norm, dy = dx.inputs
    function = dx.attributes["function"]
    need(is_absent(norm) and function in ("clamp", "leaky_relu", "gelu"), "it has no rule")
    yield dy, several("normalise_grad", [x.ndim, 2], x, norm, seed, **dx.attributes)[0]
    if function == "gelu":
        square = _times(x, x)
        density = affine(make("exp", affine(square, -0.5)), 1 / math.sqrt(2 * math.pi))
        yield x, _times(_times(seed, dy), _times(density, affine(square, -1, 2)))


@_rule("result")
def _weight_grad(y: IrNode, seed: IrNode, _: Container[IrNode]) -> Partials:
    """A layer's weight gradient is linear in its x and in its dy, and its bias's in dy."""
    (source,), index = y.inputs, y.attributes["index"]
    need(source.op == "layer_grad" and index >= 2 and not function_of(source), "it has no rule")
    x, norm, weight, dy = source.inputs[:4]
    if index == 3:
        yield (
            dy,
            expand(by_channel(seed, dy.ndim, "NCHW" if weight.ndim == 4 else "NC"), extents(dy)),
        )
        return
    yield x, layer_grad(x, norm, seed, dy, wants=[1, 0, 0], **geometry_of(source))[0]
    yield dy, layer(x, seed, **geometry_of(source))
