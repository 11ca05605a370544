"""Lets a feature edit the copy of a ``to_static`` graph that trains.

``to_static`` traces once, and uses that graph for training, for ``eval()`` and for ``jit.save``.
Only the step that appends the backward pass tells them apart, and it has no public hook.
"""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import paddle

from .modes import HAS_PIR
from .tensors import Tensor

Edit = Callable[[Any, Sequence[Tensor]], None]


@functools.cache
def before_each_backward_pass(edit: Edit) -> None:
    """``edit`` gets a Program that nobody else holds, and the parameters that it reads."""
    if not HAS_PIR:  # Paddle 2.6 aborts on a custom op in a SOT graph, and any graph may be one
        return
    from paddle.jit.dy2static.pir_partial_program import PartialProgramLayer

    names = ("_append_backward", "_append_backward_desc")
    if not (name := next((name for name in names if hasattr(PartialProgramLayer, name)), None)):
        warnings.warn(
            f"accelerate: this paddle_ext does not know how Paddle {paddle.__version__} builds a "
            "backward pass, so to_static graphs get only the depthwise op; upgrade paddle_ext.",
            stacklevel=2,
        )
        return
    append_backward = getattr(PartialProgramLayer, name)

    @functools.wraps(append_backward)
    def edit_then_append(self: Any, forward: Any) -> Any:
        edit(forward.program, self._params)
        return append_backward(self, forward)

    setattr(PartialProgramLayer, name, edit_then_append)
