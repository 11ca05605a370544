"""The three kinds of tensor, behind plain functions."""

from __future__ import annotations

import functools
from typing import Any

import paddle
from paddle.base import core
from paddle.base.data_feeder import convert_dtype

from .modes import in_dygraph, in_to_static

# A dygraph Tensor, a PIR Value or a legacy Variable.
Tensor = Any

EagerTensor = core.eager.Tensor
_PirValue = getattr(paddle.pir, "Value", ())
_LegacyVariable = paddle.base.framework.Variable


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
    if not in_dygraph():
        return str(paddle.get_device().partition(":")[0])
    place = x.place
    if place.is_cpu_place():
        return "cpu"
    return str(place.custom_device_type()) if place.is_custom_place() else "other"


def npu_uses_private_formats() -> bool:
    flags = paddle.base.framework._global_flags()
    return "FLAGS_npu_storage_format" in flags and bool(flags["FLAGS_npu_storage_format"])


def is_same(a: Any, b: Any) -> bool:
    return a is b or (isinstance(a, _PirValue) and isinstance(b, _PirValue) and a.is_same(b))
