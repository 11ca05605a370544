"""Serves a file that :func:`paddle_ext.export` wrote. It imports NumPy, and never Paddle."""

from __future__ import annotations

import contextlib
import ctypes
import itertools
import numbers
import os
import threading
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._native import c_api
from ._native.resources import usable_cores

__all__ = ["Port", "Session"]


class Port(NamedTuple):
    """An input or an output. A size of -1 is any."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]


class Session:
    """A loaded model. Any number of threads may run it at once, and so may a forked child.

    Args:
        file_or_bytes: The path of an exported file, or its content. Neither is needed afterwards.
        threads: How many one run may use. By default, the cores that the process may use.

    Attributes:
        inputs, outputs: A :class:`Port` for each, in order.
    """

    def __init__(
        self,
        file_or_bytes: str | os.PathLike[str] | bytes | bytearray | memoryview,
        *,
        threads: int | None = None,
    ) -> None:
        library, options = c_api.library(), c_api.Options(_checked_threads(threads))
        if isinstance(file_or_bytes, (bytes, bytearray, memoryview)):
            content = np.frombuffer(file_or_bytes, "uint8")
            address = library.pext_open_bytes(content.ctypes.data, content.size, options)
        elif isinstance(file_or_bytes, (str, os.PathLike)):
            path = os.fsencode(os.path.expanduser(file_or_bytes))
            if b"\0" in path:
                raise ValueError(f"Session: a path cannot hold a null byte, got {path!r:.80}.")
            address = library.pext_open_file(path, options)
        else:
            raise TypeError(
                "Session: file_or_bytes must be a path or bytes, "
                f"got {type(file_or_bytes).__name__}."
            )
        self._session = _Owned(address, library.pext_close)
        self.inputs = self._ports(library.pext_inputs)
        self.outputs = self._ports(library.pext_outputs)

    def _ports(self, describe: Any) -> tuple[Port, ...]:
        count = ctypes.c_size_t()
        return tuple(map(_port_of, describe(self._session.address, count)[: count.value]))

    def run(
        self, inputs: Mapping[str, ArrayLike], *, threads: int | None = None
    ) -> list[NDArray[Any]]:
        """Returns the outputs in order, as new arrays.

        Args:
            inputs: An array for each input, by name. It may have any dtype of the declared kind,
                or a narrower kind: float64 and integers serve for float32, but no float for int64.
            threads: For this run, in place of the session's.
        """
        names = [port.name for port in self.inputs]
        if not isinstance(inputs, Mapping):
            raise TypeError(f"run: inputs must be a dict of {names}, got {type(inputs).__name__}.")
        if inputs.keys() != set(names):
            raise ValueError(f"run: inputs must hold {names}, got {list(inputs)}.")
        arrays = [_as_declared(inputs[port.name], port) for port in self.inputs]
        given = (c_api.Tensor * len(arrays))(*map(_tensor_of, arrays))
        made = (c_api.Tensor * len(self.outputs))()
        library = c_api.library()
        options = c_api.Options(0 if threads is None else _checked_threads(threads))
        with _handling_signals(options):
            library.pext_run_with(
                self._session.address, options, given, len(given), made, len(made)
            )
        return [np.asarray(_Output(tensor, library.pext_free)) for tensor in made]

    def release_scratch(self) -> None:
        """Frees the memory that earlier runs worked in."""
        c_api.library().pext_release_scratch(self._session.address)

    def __reduce__(self) -> Any:
        raise TypeError("Session: it cannot be pickled or copied; open the file again there.")


def _signal_watch(raised: list[BaseException]) -> Iterator[bool]:
    """Resuming it runs Python's signal handlers, inside the ``try``, as no function's start is."""
    try:
        while True:
            yield False
    except GeneratorExit:
        return
    except BaseException as error:
        raised.append(error)
    yield from itertools.repeat(True)


_NEXT = c_api.IsCancelled(next)


@contextlib.contextmanager
def _handling_signals(options: c_api.Options) -> Iterator[None]:
    """Lets Ctrl-C, or any handler that raises, stop a run. Only the main thread gets signals."""
    raised: list[BaseException] = []
    if threading.current_thread() is threading.main_thread():
        next(watch := _signal_watch(raised))
        options.is_cancelled, options.is_cancelled_argument = _NEXT, watch
        options.least_seconds_between_asking = 0.1  # since each time it waits for Python's lock
    try:
        yield
    finally:
        if raised:
            raise raised.pop() from None


class _Owned:
    """Memory of the engine's, which is freed with its last reference."""

    def __init__(self, address: int, free: Any) -> None:
        self.address, self._free = address, free

    def __del__(self) -> None:
        self._free(self.address)


class _Output(_Owned):
    """An array that is made of it shares its memory, and keeps it alive."""

    def __init__(self, tensor: c_api.Tensor, free: Any) -> None:
        super().__init__(tensor.data, free)
        _, shape, dtype = _port_of(tensor)
        layout = {"shape": shape, "typestr": dtype.str, "data": (tensor.data, False)}
        self.__array_interface__ = {"version": 3, **layout}


def _checked_threads(threads: Any) -> int:
    if threads is None:
        return min(usable_cores(), c_api.MAX_THREADS)
    if isinstance(threads, bool) or not isinstance(threads, numbers.Integral):
        raise TypeError(f"Session: threads must be an integer or None, got {threads!r}.")
    if not 1 <= int(threads) <= c_api.MAX_THREADS:
        raise ValueError(f"Session: threads must be from 1 to {c_api.MAX_THREADS}, got {threads}.")
    return int(threads)


def _port_of(tensor: c_api.Tensor) -> Port:
    shape, dtype = tuple(tensor.shape[: tensor.rank]), np.dtype(c_api.TYPES[tensor.type])
    return Port(tensor.name.decode(errors="replace"), shape, dtype)


def _as_declared(value: ArrayLike, port: Port) -> NDArray[Any]:
    array, what = np.asarray(value), f"run: input {port.name!r}"
    if not np.can_cast(array.dtype, port.dtype, "same_kind"):
        raise TypeError(f"{what} must be {port.dtype}, got {array.dtype}; cast it.")
    if array.ndim > c_api.MAX_RANK:
        raise ValueError(f"{what} must have {len(port.shape)} axes, got {array.ndim}.")
    declared = np.require(array, port.dtype, ["C_CONTIGUOUS", "ALIGNED"])
    may_have_wrapped = port.dtype.kind == "i" and not np.can_cast(array.dtype, port.dtype)
    if may_have_wrapped and not np.array_equal(declared, array):
        raise ValueError(
            f"{what} must be {port.dtype}, which cannot hold its {array.dtype} numbers."
        )
    return declared


def _tensor_of(array: NDArray[Any]) -> c_api.Tensor:
    kind = c_api.TYPES.index(array.dtype.name)
    return c_api.Tensor(None, kind, array.ndim, array.shape, array.ctypes.data)
