"""Runs an optimiser's step over all of its parameters at once."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._native.library import library
from .._paddle import Tensor
from .._paddle.optimizers import CLIPS, CLIPS_IN_PLACE, Update
from . import ops

# As in custom_ops/cpu/training/optimizers.h.
_RULES = ("sgd", "momentum", "nesterov", "adam")
_UPDATE = np.dtype("i8, u8, u8, u8, u8, u8, u8, i4, i4, f4, f4, f4, f4, f4, f4, f4", align=True)
_CLIP = np.dtype("i4, f4, f4, i4", align=True)


def takes(x: Tensor) -> bool:
    return ops.is_plain(x) and bool(x.is_contiguous())


def run(updates: Sequence[Update], clip: Any) -> None:
    rows = np.array([_row(update) for update in updates], _UPDATE)
    bounds = (clip.min, clip.max) if hasattr(clip, "max") else (0, getattr(clip, "clip_norm", 0))
    settings = np.array((CLIPS.index(type(clip)), *bounds, CLIPS_IN_PLACE), _CLIP)
    update = library().paddle_ext_update_parameters
    update.restype = ctypes.c_bool
    if not update(rows.ctypes, ctypes.c_int64(len(rows)), settings.ctypes):
        raise MemoryError("accelerate: out of memory in the optimiser's step.")


def _row(update: Update) -> tuple[Any, ...]:
    weights, *others = tensors = [update.weights, update.gradients, *update.state]
    # A checkpoint of another model can leave state of the wrong size, or of another dtype.
    for x, shape in zip(others, [weights.shape] * 3 + [[1]] * 2):
        if not takes(x) or ops.count(x) != math.prod(shape):
            raise ValueError(
                f"accelerate: the optimiser's {x.name} must be float32 of shape {list(shape)}, "
                f"to suit {weights.name}, got {x.dtype} of shape {list(x.shape)}; "
                "load this model's own state."
            )
    return (
        ops.count(weights),
        *(x.data_ptr() for x in tensors),
        *[0] * (6 - len(tensors)),
        _RULES.index(update.rule),
        getattr(weights, "need_clip", True) is not False,
        update.rate,
        update.beta1,
        update.beta2,
        update.epsilon,
        update.l1,
        update.l2,
        update.decoupled_decay,
    )
