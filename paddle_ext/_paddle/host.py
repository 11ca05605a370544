"""Tensors as NumPy arrays."""

from __future__ import annotations

from typing import Any

import numpy as np

from .tensors import Tensor


def to_numpy(tensor: Tensor) -> np.ndarray[Any, Any]:
    """A copy of the values, with bfloat16 as float32. It runs no op, so any mode will do."""
    array = np.array(tensor)
    if array.dtype != np.uint16:  # which is how Paddle hands over the bits of bfloat16
        return array
    return np.asarray(array.astype(np.uint32) << np.uint32(16)).view(np.float32)
