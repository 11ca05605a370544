"""Exists only so that pickles written by earlier releases still open. Delete nothing here.

A pickle names each class and function by its module. These names have gone from the package:

    paddle_ext._overrides              _blank_layer
    paddle_ext.guards.ernie            _GuardedModel, _GuardedHead (that module passes them on)
    paddle_ext.conv.accelerate         AcceleratedConv2D
    paddle_ext.training.layers         a class for each kind of layer that accelerate took
    paddle_ext.training.transformers   the same
    paddle_ext.training.spelt_out      the same

The package imports this module at once, so it imports Paddle only inside its functions.
"""

import sys
from typing import Any

for (
    _gone
) in "_overrides conv.accelerate training.layers training.transformers training.spelt_out".split():  # noqa: SIM905
    sys.modules[f"paddle_ext.{_gone}"] = sys.modules[__name__]


def _blank_layer(original: type, override: type) -> Any:
    from ._paddle.overrides import blank_layer

    return blank_layer(original, override)


class Accelerated:
    """Once gave an accelerated layer a ``forward`` of its own. It gives way to today's mark."""

    def forward(self: Any, x: Any) -> Any:
        return type(self).forward(self, x)

    @staticmethod
    def on_apply(layer: Any) -> None:
        from .training import marks

        vars(layer).clear()  # the pickle has yet to fill it
        marks.mark(layer)


AcceleratedConv2D = DenseConv2D = Linear = BatchNorm = BatchNorm2D = LayerNorm = Accelerated
ReLU6 = Hardsigmoid = Hardswish = Swish = Silu = GELU = Accelerated
MultiHeadAttention = Attention = PixelNorm = Accelerated


class FirstGuard:
    """The first release's guard of an ERNIE layer. It gives way to today's as the layer loads."""

    forward = Accelerated.forward

    @staticmethod
    def on_apply(layer: Any) -> None:
        from ._paddle import overrides
        from .guards import ernie, families

        bases = (base for base in reversed(type(layer).__mro__) if "forward" in vars(base))
        stock = next(base for base in bases if families.parse_class_name(base.__name__))
        overrides.apply(layer, ernie.guard_of(stock))
        vars(layer)["_paddle_ext_drop_padding"] = False  # that release had no such setting
