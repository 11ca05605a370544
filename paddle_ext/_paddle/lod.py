"""The LoD of tensors that hold values."""

from __future__ import annotations

from paddle.base import core

from .tensors import EagerTensor, Tensor

_DenseTensor = getattr(core, "DenseTensor", None) or core.LoDTensor

# A dygraph tensor, or the kind that scopes and stock py_func deal in.
CONCRETE_TENSORS = (EagerTensor, _DenseTensor)


def tensor_lod(tensor: Tensor) -> list[list[int]]:
    return list((tensor.get_tensor() if isinstance(tensor, EagerTensor) else tensor).lod())
