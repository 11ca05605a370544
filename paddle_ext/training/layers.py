"""What accelerate makes of dense layers, norms and activations. Pickles name this module.

Each runs our kernels in dygraph only. In a graph it records Paddle's ops, so that an exported model
holds none of these; ``traced.py`` swaps them in the graphs that train.
"""

from __future__ import annotations

from typing import Any

from paddle import jit, nn

from .. import _paddle
from .._paddle import Tensor
from .._paddle.activations import NAMES, claim
from .._paddle.layers import conv_settings, norm_settings, pad_edges
from .._paddle.tracing import runs_eagerly
from ..conv.options import as_stock_computes
from . import ops, traced
from .regions import eager


def _activate(name: str, x: Tensor, *arguments: Any) -> Tensor | None:
    """Runs when a model calls ``F.relu`` or its kin on the output of one of these layers."""
    if not ops.take(x):
        return None
    if name == "gelu":  # its first argument asks for the approximate form
        return eager.gelu(x) if arguments[:1] in ((), (False,)) else None
    if not all(isinstance(value, (int, float)) for value in arguments):
        return None
    return ops.run(ops.activation_op(name), [x], ops.activation_attributes(name, *arguments))[0]


class DenseConv2D(nn.Conv2D):
    on_apply = staticmethod(traced.enrol)

    def forward(self, x: Tensor = None, **aliases: Any) -> Tensor:
        x = _paddle.layer_input(self, x, aliases)
        y = _convolve(self, x) if runs_eagerly() else None
        return nn.Conv2D.forward(self, x) if y is None else y


# After an export, Paddle 2.6 goes on running the converted forward in dygraph.
@jit.not_to_static
def _convolve(layer: nn.Conv2D, x: Tensor) -> Tensor | None:
    stride, padding, algorithm, dilation, groups, _ = conv_settings(layer)
    if not ops.take(x, layer.weight) or x.ndim != 4 or x.shape[1] != layer.weight.shape[1] * groups:
        return None
    op, biases = (ops.CONV, []) if layer.bias is None else (ops.CONV_WITH_BIAS, [layer.bias])
    options = as_stock_computes(stride, padding, algorithm, dilation, 0, "NCHW")
    (y,) = ops.run(op, [pad_edges(layer, x), layer.weight, *biases], options)
    return claim(y, _activate)


class Linear(nn.Linear):
    on_apply = staticmethod(traced.enrol)

    def forward(self, input: Tensor) -> Tensor:
        y = _multiply(self, input) if runs_eagerly() else None
        return nn.Linear.forward(self, input) if y is None else y


@jit.not_to_static
def _multiply(layer: nn.Linear, x: Tensor) -> Tensor | None:
    op, biases = (ops.LINEAR, []) if layer.bias is None else (ops.LINEAR_WITH_BIAS, [layer.bias])
    inputs = [x, layer.weight, *biases]
    if not ops.take(*inputs) or x.shape[-1:] != layer.weight.shape[:-1]:
        return None
    return claim(ops.run(op, inputs, ops.NO_WINDOW)[0], _activate)


class BatchNorm2D(nn.BatchNorm2D):
    on_apply = staticmethod(traced.enrol)

    def forward(self, input: Tensor) -> Tensor:
        y = _normalise(self, input) if runs_eagerly() else None
        return nn.BatchNorm2D.forward(self, input) if y is None else y


class BatchNorm(nn.BatchNorm):
    on_apply = staticmethod(traced.enrol)

    def forward(self, input: Tensor) -> Tensor:
        y = _normalise(self, input) if runs_eagerly() else None
        return nn.BatchNorm.forward(self, input) if y is None else y


@jit.not_to_static
def _normalise(layer: Any, x: Tensor) -> Tensor | None:
    norm = norm_settings(layer)
    inputs, act = [x, layer.weight, layer.bias, norm.mean, norm.variance], norm.activation
    if not ops.take(*inputs) or norm.data_format != "NCHW":
        return None
    if x.ndim != 4 or x.shape[1] != norm.mean.shape[0]:
        return None
    # Paddle has rules of its own for one number a channel, and for batch statistics in eval().
    is_single = x.shape[0] == x.shape[2] == x.shape[3] == 1
    if is_single or (norm.trainable_statistics and not layer.training):
        return None
    if act is not None and (act not in NAMES or act == "hardsigmoid"):  # which needs a slope
        return None
    attributes = ops.norm_attributes(
        norm.momentum, norm.epsilon, not layer.training, norm.use_global_stats
    )
    if act is not None:
        attributes.update(ops.activation_attributes(act))
    # A loop that unfreezes every parameter reaches the statistics too, which have no gradient.
    inputs[3:] = [held if held.stop_gradient else held.detach() for held in inputs[3:]]
    return claim(ops.run(ops.NORM, inputs, attributes)[0], _activate)


@jit.not_to_static
def _claimed_in_dygraph(x: Tensor) -> Tensor:
    return claim(x, _activate) if runs_eagerly() and isinstance(x, _paddle.EagerTensor) else x


class ReLU6(nn.ReLU6):
    def forward(self, x: Tensor) -> Tensor:
        return nn.ReLU6.forward(self, _claimed_in_dygraph(x))


class Hardsigmoid(nn.Hardsigmoid):
    def forward(self, x: Tensor) -> Tensor:
        return nn.Hardsigmoid.forward(self, _claimed_in_dygraph(x))


class Hardswish(nn.Hardswish):
    def forward(self, x: Tensor) -> Tensor:
        return nn.Hardswish.forward(self, _claimed_in_dygraph(x))


class Swish(nn.Swish):
    def forward(self, x: Tensor) -> Tensor:
        return nn.Swish.forward(self, _claimed_in_dygraph(x))


class Silu(nn.Silu):
    def forward(self, x: Tensor) -> Tensor:
        return nn.Silu.forward(self, _claimed_in_dygraph(x))


class GELU(nn.GELU):
    def forward(self, x: Tensor) -> Tensor:
        return nn.GELU.forward(self, _claimed_in_dygraph(x))


NORMS = (BatchNorm2D, BatchNorm)
ACTIVATIONS = (ReLU6, Hardsigmoid, Hardswish, Swish, Silu, GELU)
