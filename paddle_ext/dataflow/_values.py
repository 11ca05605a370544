"""What ``feed_data`` and ``fetch_data`` carry."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._paddle import EagerTensor
from .._paddle.host import to_numpy
from ._errors import WRONG_DTYPE, WRONG_SHAPE, DfException, count, log

_USER_DATA_BYTES = 64


def as_array(value: Any) -> np.ndarray[Any, Any]:
    """Left to itself, NumPy would read the bits of a bfloat16 tensor as integers."""

    def without_tensors(item: Any) -> Any:
        if isinstance(item, (list, tuple)):
            return [without_tensors(part) for part in item]
        return to_numpy(item) if isinstance(item, EagerTensor) else item

    return np.asarray(without_tensors(value))


class TensorDesc:
    """A NumPy dtype and a shape, in which -1 or None stands for any size."""

    def __init__(self, dtype: Any, shape: Sequence[int | None]) -> None:
        try:
            self.dtype = np.dtype(dtype)
        except TypeError:
            raise DfException(
                f"TensorDesc: dtype must be NumPy's, got {dtype!r}.", WRONG_DTYPE
            ) from None
        self.shape = [
            -1 if size is None else count("TensorDesc: a size", size, -1) for size in shape
        ]


class Tensor:
    """A numeric array, cast to and checked against ``tensor_desc`` when there is one."""

    def __init__(self, data: Any, *, tensor_desc: TensorDesc | None = None) -> None:
        try:
            array = as_array(data)
        except (ValueError, RecursionError) as error:
            raise DfException(f"Tensor: data must be rectangular: {error}", WRONG_SHAPE) from None
        if array.dtype.kind not in "biufc":
            raise DfException(
                f"Tensor: data must be numeric, got dtype {array.dtype}.", WRONG_DTYPE
            )
        if tensor_desc is not None:
            shape = tensor_desc.shape
            if array.ndim != len(shape) or any(
                n not in (-1, m) for n, m in zip(shape, array.shape)
            ):
                raise DfException(
                    f"Tensor: data must have shape {shape}, got {list(array.shape)}.", WRONG_SHAPE
                )
            if array.dtype != tensor_desc.dtype:
                log.warning("casting %s data to %s", array.dtype, tensor_desc.dtype)
                array = array.astype(tensor_desc.dtype)
        self._array = array

    def numpy(self, copy: bool = False) -> np.ndarray[Any, Any]:
        return self._array.copy() if copy else self._array

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        return np.asarray(self.numpy(bool(copy)), dtype)

    def __repr__(self) -> str:
        return f"Tensor({self._array!r})"


@dataclasses.dataclass
class FlowInfo:
    """Travels with an item from feed to fetch. A ``transaction_id`` of 0 is assigned on feeding."""

    start_time: int = 0
    end_time: int = 0
    flow_flags: int = 0
    transaction_id: int = 0
    _user_data: bytes = dataclasses.field(default=b"", init=False, repr=False)

    def set_user_data(self, data: bytes, offset: int = 0) -> None:
        end = _user_data_end(len(data), offset)
        self._user_data = (
            self._user_data[:offset].ljust(offset, b"\0") + bytes(data) + self._user_data[end:]
        )

    def get_user_data(self, size: int = 0, offset: int = 0) -> bytearray:
        """A ``size`` of 0 gives all that was set from ``offset`` on."""
        end = _user_data_end(size, offset) if size else None
        return bytearray(self._user_data[offset:end].ljust(size, b"\0"))


def _user_data_end(size: int, offset: int) -> int:
    end = count("FlowInfo: size", size, 0) + count("FlowInfo: offset", offset, 0)
    if end > _USER_DATA_BYTES:
        raise DfException(
            f"FlowInfo: user data must end within {_USER_DATA_BYTES} bytes, got {end}."
        )
    return end
