"""The three kinds of tensor, behind plain functions."""

from __future__ import annotations

import contextlib
import copy
import functools
from typing import Any

import numpy as np
import paddle
from paddle.base import core
from paddle.base.data_feeder import convert_dtype

from .modes import in_dygraph, in_to_static

# A dygraph Tensor, a PIR Value or a legacy Variable.
Tensor = Any
Array = np.ndarray[Any, Any]

EagerTensor = core.eager.Tensor
_PirValue = getattr(paddle.pir, "Value", ())
_LegacyVariable = paddle.base.framework.Variable
# Those that hold numbers: a dygraph tensor, and the kind that scopes and stock py_func deal in.
CONCRETE_TENSORS = (EagerTensor, getattr(core, "DenseTensor", None) or core.LoDTensor)


def is_graph_value(value: Any) -> bool:
    if isinstance(value, EagerTensor):
        return False
    if isinstance(value, _PirValue):
        return bool(value.is_dense_tensor_type())
    return isinstance(value, _LegacyVariable)


def is_tensor(value: Any) -> bool:
    if isinstance(value, EagerTensor):
        # to_static lets a function close over dygraph tensors.
        return bool(value.is_dense()) and (in_dygraph() or in_to_static())
    return not in_dygraph() and is_graph_value(value)


def dtype_name(dtype: Any) -> str:
    """NumPy's name for a Paddle dtype, but "bfloat16" where Paddle would say "uint16"."""
    # Hashing and comparing a dtype take microseconds.
    return "float32" if dtype is paddle.float32 else _dtype_name(dtype)


@functools.cache
def _dtype_name(dtype: Any) -> str:
    name = str(convert_dtype(dtype))
    return "bfloat16" if name == "uint16" else name


def device_of(x: Tensor) -> str:
    """ "cpu", "npu", "gpu" and so on. A graph is expected to run on the current device."""
    if not isinstance(x, EagerTensor) or (not in_dygraph() and in_to_static()):
        return str(paddle.get_device().partition(":")[0])
    place = x.place
    if place.is_cpu_place():
        return "cpu"
    return str(place.custom_device_type()) if place.is_custom_place() else "other"


def is_dense_on_cpu(x: Tensor) -> bool:
    """Of a dygraph tensor. One that is sparse, distributed or not yet initialised is not."""
    return bool(x.is_dense() and x._is_initialized() and x.place.is_cpu_place())


def npu_uses_private_formats() -> bool:
    flags = paddle.base.framework._global_flags()
    return "FLAGS_npu_storage_format" in flags and bool(flags["FLAGS_npu_storage_format"])


def is_same(a: Any, b: Any) -> bool:
    return a is b or (isinstance(a, _PirValue) and isinstance(b, _PirValue) and a.is_same(b))


def to_numpy(tensor: Tensor) -> Array:
    """A copy of the values, with bfloat16 as float32. It runs no op, so any mode will do."""
    array = np.array(tensor)
    if array.dtype != np.uint16:  # which is how Paddle hands over the bits of bfloat16
        return array
    return np.asarray(array.astype(np.uint32) << np.uint32(16)).view(np.float32)


def tensor_lod(tensor: Tensor) -> list[list[int]]:
    return list((tensor.get_tensor() if isinstance(tensor, EagerTensor) else tensor).lod())


def copy_of(tensor: Tensor) -> Tensor:
    """Works in any mode. The copy of a computed tensor still passes gradients to its sources."""
    # In static mode, making a dygraph tensor is a segfault.
    with contextlib.nullcontext() if in_dygraph() else paddle.base.dygraph.guard():
        can_clone = tensor.is_dense()  # a sparse tensor's clone aborts
        return tensor.clone() if can_clone and not tensor.is_leaf else copy.deepcopy(tensor)
