"""What ``feed_data`` and ``fetch_data`` carry."""

from __future__ import annotations

import dataclasses
import enum
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._native.checks import fits
from .._paddle import EagerTensor, to_numpy
from ._errors import SUCCESS, WRONG_DTYPE, WRONG_SHAPE, DfException, count, log
from .data_type import DT_STRING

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

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TensorDesc) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash((self.dtype, *self.shape))

    def __repr__(self) -> str:
        return f"TensorDesc({self.dtype.name}, {self.shape})"


class _TensorMethods:
    def numpy(self, copy: bool = False) -> np.ndarray[Any, Any]:
        return np.array(self) if copy else np.asarray(self)

    def get_shape(self) -> list[int]:
        return list(self.numpy().shape)

    def get_data_type(self) -> np.dtype[Any]:
        return DT_STRING if _is_text(self.numpy().dtype) else self.numpy().dtype

    def get_data_size(self) -> int:
        """In bytes."""
        return self.numpy().nbytes

    def get_element_cnt(self) -> int:
        return self.numpy().size


def _is_text(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "SU"


class TensorArray(_TensorMethods, np.ndarray[Any, Any]):
    """What a node gets where CANN would give it a Tensor. Results computed from it are plain."""

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return np.asarray(array) if array.ndim else array[()]

    def __repr__(self) -> str:
        return repr(self.numpy())


class Tensor(_TensorMethods):
    """An array of numbers or strings, held to ``tensor_desc`` when there is one."""

    def __init__(self, data: Any, *, tensor_desc: TensorDesc | None = None) -> None:
        try:
            array = as_array(data)
        except (ValueError, RecursionError) as error:
            raise DfException(f"Tensor: data must be rectangular: {error}", WRONG_SHAPE) from None
        if array.dtype.kind not in "biufcSU":
            raise DfException(
                f"Tensor: data must be numbers or strings, got dtype {array.dtype}.", WRONG_DTYPE
            )
        if tensor_desc is not None:
            shape = tensor_desc.shape
            if not fits(array.shape, shape):
                raise DfException(
                    f"Tensor: data must have shape {shape}, got {list(array.shape)}.", WRONG_SHAPE
                )
            if _is_text(array.dtype) != _is_text(tensor_desc.dtype):
                raise DfException(
                    f"Tensor: data must fit {tensor_desc}, got dtype {array.dtype}.", WRONG_DTYPE
                )
            if array.dtype != tensor_desc.dtype and not _is_text(array.dtype):
                log.warning("casting %s data to %s", array.dtype, tensor_desc.dtype)
                array = array.astype(tensor_desc.dtype)
        self._array = array

    def reshape(self, shape: Sequence[int]) -> int:
        """In place. Returns a status code."""
        try:
            self._array = self._array.reshape(shape)
        except ValueError as error:
            log.error("Tensor.reshape: %s", error)
            return WRONG_SHAPE
        return SUCCESS

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        return np.asarray(self._array.copy() if copy else self._array, dtype)

    def __repr__(self) -> str:
        return f"Tensor({self._array!r})"


def alloc_tensor(shape: Sequence[int], dtype: Any, align: int | None = 64) -> Tensor:
    """A Tensor of zeros, to be filled through ``numpy()``. ``align`` has no effect."""
    sizes = [count("alloc_tensor: a size", size, 0) for size in shape]
    return Tensor(np.zeros(sizes, TensorDesc(dtype, sizes).dtype))


class FlowFlag(enum.IntEnum):
    """Bits of ``FlowInfo.flow_flags``: the end of the stream, and of a segment of it."""

    DATA_FLOW_FLAG_EOS = 1
    DATA_FLOW_FLAG_SEG = 2


@dataclasses.dataclass
class FlowInfo:
    """Travels with an item from feed to fetch. A ``transaction_id`` of 0 is assigned on feeding."""

    start_time: int = 0
    end_time: int = 0
    flow_flags: int = 0
    transaction_id: int = 0
    _user_data: bytes = dataclasses.field(default=b"", init=False, repr=False)

    @property
    def user_data(self) -> bytearray:
        """All 64 bytes."""
        return self.get_user_data(_USER_DATA_BYTES)

    @property
    def data_size(self) -> int:
        """Where the user data that was set ends."""
        return len(self._user_data)

    def set_user_data(self, user_data: bytes, offset: int = 0) -> None:
        end = _user_data_end(len(user_data), offset)
        before = self._user_data[:offset].ljust(offset, b"\0")
        self._user_data = before + bytes(user_data) + self._user_data[end:]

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
