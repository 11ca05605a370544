"""Copies a dygraph tensor, whichever mode Paddle is in."""

from __future__ import annotations

import contextlib
import copy

import paddle

from .modes import in_dygraph
from .tensors import Tensor


def copy_of(tensor: Tensor) -> Tensor:
    """A leaf's copy is a leaf; any other keeps its path to the leaves."""
    # In static mode, making a dygraph tensor is a segfault.
    with contextlib.nullcontext() if in_dygraph() else paddle.base.dygraph.guard():
        can_clone = tensor.is_dense()  # a sparse tensor's clone aborts
        return tensor.clone() if can_clone and not tensor.is_leaf else copy.deepcopy(tensor)
