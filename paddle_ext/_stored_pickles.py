"""Exists only so that pickles written by earlier releases still open. Delete nothing here.

A pickle names each class and function by its module. These names have gone from the package:

    paddle_ext._overrides           _blank_layer
    paddle_ext.guards.ernie         _GuardedModel, _GuardedHead (that module passes them on)
    paddle_ext.training.spelt_out   Attention, PixelNorm

The package imports this module at once, so it imports Paddle only inside its functions.
"""

import sys
from typing import Any

sys.modules["paddle_ext._overrides"] = sys.modules[__name__]
sys.modules["paddle_ext.training.spelt_out"] = sys.modules[__name__]


def _blank_layer(original: type, override: type) -> Any:
    from ._paddle.overrides import blank_layer

    return blank_layer(original, override)


class Attention:
    """Once accelerated a model's own attention layer, which now runs its own class's code."""

    def forward(self: Any, x: Any) -> Any:
        return type(self).forward(self, x)


PixelNorm = Attention


class FirstGuard:
    """The first release's guard of an ERNIE layer. It gives way to today's as the layer loads."""

    forward = Attention.forward

    @staticmethod
    def on_apply(layer: Any) -> None:
        from ._paddle import overrides
        from .guards import ernie, families

        bases = (base for base in reversed(type(layer).__mro__) if "forward" in vars(base))
        stock = next(base for base in bases if families.parse_class_name(base.__name__))
        overrides.apply(layer, ernie.guard_of(stock))
        vars(layer)["_paddle_ext_drop_padding"] = False  # that release had no such setting
