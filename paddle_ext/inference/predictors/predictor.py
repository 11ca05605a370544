"""Our predictor and its handles, which do all that programs do with Paddle's."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import paddle
import paddle.inference

from ..._paddle import EagerTensor, to_numpy
from ..._paddle.predictor_hooks import StockHandle, StockPredictor
from ..comparison import ERROR_BOUNDS, disagreement, relative_error
from ..isolation import one_line
from .backends import Backend, Content, Refused, StandIn

_CHECKED_CALLS = 3


class Handle:
    __class__ = property(lambda _: StockHandle)  # for isinstance

    def __init__(self, stock: Callable[[], Any]) -> None:
        """``stock`` gives Paddle's own handle, which answers while this one is empty."""
        self.content: Content | None = None
        self._stock = stock
        self._lod: Sequence[Sequence[int]] = ()
        self._reshaped: list[int] | None = None
        self._shared: Any = None

    def copy_from_cpu(self, data: Any) -> None:
        is_text = isinstance(data, list) and data and isinstance(data[0], str)
        if not is_text and not isinstance(data, np.ndarray):
            raise TypeError(f"copy_from_cpu: data must be an array or strings, got {type(data)}.")
        self.content = Content(list(data) if is_text else np.array(data, order="C"), self._lod)
        self._reshaped = self._shared = None

    def share_external_data(self, data: Any) -> None:
        self.copy_from_cpu(_array_of(data))
        self._shared = data

    def given(self) -> Content | None:
        """A shared tensor counts as it is when the model runs."""
        if self._shared is not None:
            self.content = Content(_array_of(self._shared), self._lod)
        if self.content and self._reshaped is not None:
            return self.content._replace(array=np.reshape(self.content.array, self._reshaped))
        return self.content

    def copy_to_cpu(self) -> Any:
        content = self.given()
        return np.array(content.array) if content else self._stock().copy_to_cpu()

    def reshape(self, shape: Any) -> None:
        self._reshaped = None if np.ndim(shape) == 0 else [int(n) for n in shape]  # or of strings

    def shape(self) -> list[int]:
        if self._reshaped is not None:
            return list(self._reshaped)
        return list(np.shape(self.content.array) if self.content else self._stock().shape())

    def type(self) -> Any:
        if not self.content:
            return self._stock().type()
        return getattr(paddle.inference.DataType, np.asarray(self.content.array).dtype.name.upper())

    def set_lod(self, lod: Sequence[Sequence[int]]) -> None:
        self._lod = [list(level) for level in lod]
        self.content = self.content and self.content._replace(lod=self._lod)

    def lod(self) -> list[list[int]]:
        return [list(level) for level in (self.content.lod if self.content else self._lod)]


def _array_of(data: Any) -> Any:
    return to_numpy(data) if isinstance(data, paddle.Tensor) else np.array(data)


class Predictor:
    """What only Paddle's executor can do, such as calling hooks, turns it into a stock one."""

    __class__ = property(lambda _: StockPredictor)  # for isinstance

    def __init__(
        self,
        backend: Backend,
        stand_in: StandIn,
        report_check: Callable[[str], None] | None = None,
        precision: str = "float32",
    ) -> None:
        """With ``report_check``, its first calls are compared with stock."""
        self._backend, self._stand_in, self._is_stock = backend, stand_in, False
        self._report_check, self._precision = report_check, precision
        self._unchecked_calls = _CHECKED_CALLS if report_check else 0
        self._inputs, self._outputs = (
            {name: Handle(functools.partial(stand_in.handle, name, is_input)) for name in names}
            for is_input, names in ((True, backend.input_names), (False, backend.output_names))
        )

    def get_input_names(self) -> list[str]:
        return list(self._backend.input_names)

    def get_output_names(self) -> list[str]:
        return list(self._backend.output_names)

    def get_input_handle(self, name: str) -> Any:
        return self._inputs.get(name) or self._as_stock().get_input_handle(name)

    def get_output_handle(self, name: str) -> Any:
        return self._outputs.get(name) or self._as_stock().get_output_handle(name)

    def register_input_hook(self, hook: Any) -> None:
        self._as_stock().register_input_hook(hook)

    def register_output_hook(self, hook: Any) -> None:
        self._as_stock().register_output_hook(hook)

    def _as_stock(self) -> Any:
        self._is_stock = True
        return self._stand_in.keep()

    def run(self, inputs: Sequence[Any] | None = None) -> list[Any] | None:
        """Given tensors, it returns tensors. They go by their names if those are the inputs'."""
        if inputs is not None:
            if len(inputs) != len(self._inputs):
                raise ValueError(f"run: it takes {len(self._inputs)} inputs, got {len(inputs)}.")
            names = [getattr(x, "name", None) for x in inputs]
            for name, x in zip(names if set(names) == set(self._inputs) else self._inputs, inputs):
                self._inputs[str(name)].copy_from_cpu(_array_of(x))
        given = {name: content for name, x in self._inputs.items() if (content := x.given())}
        results = self._answer(given)
        for name, content in zip(self._backend.output_names, results):
            self._outputs[name].content = content
        if inputs is None:
            return None
        return [EagerTensor(content.array, paddle.CPUPlace()) for content in results]

    def _answer(self, given: Mapping[str, Content]) -> list[Content]:
        try:
            results = None if self._is_stock else self._backend.run(given)
        except Refused:
            results = None
        if results is None:
            return self._stand_in.run(given)
        return self._checked(given, results) if self._unchecked_calls else results

    def _checked(self, given: Mapping[str, Content], results: list[Content]) -> list[Content]:
        def reference(arrays: Sequence[Any]) -> list[Any]:
            own = {name: x._replace(array=a) for (name, x), a in zip(given.items(), arrays)}
            return [content.array for content in self._stand_in.run(own)]

        assert self._report_check
        try:
            stock = self._stand_in.run(given)
        except Exception as error:  # Paddle has no error type of its own
            self._report_check(f"cannot be checked, since stock fails ({one_line(error)})")
            self._unchecked_calls = 0
            return results
        inputs, expected, got = (
            [x.array for x in contents] for contents in (given.values(), stock, results)
        )
        bound = ERROR_BOUNDS.get(self._precision, -1)
        is_alike = [y.shape for y in expected] == [y.shape for y in got]
        is_close = is_alike and relative_error([expected], [got]) <= bound
        complaint = None if is_close else disagreement(reference, inputs, expected, got)
        if complaint:
            self._report_check(f"runs as stock from now on: {complaint}")
        elif self._unchecked_calls == _CHECKED_CALLS:
            self._report_check("agrees with stock")
        self._unchecked_calls, self._is_stock = self._unchecked_calls - 1, bool(complaint)
        return stock if complaint else results

    def clone(self, _stream: Any = None) -> Predictor:
        stand_in = self._stand_in.clone()
        twin = Predictor(self._backend.clone(), stand_in, self._report_check, self._precision)
        twin._is_stock, twin._unchecked_calls = self._is_stock, self._unchecked_calls
        return twin

    def try_shrink_memory(self) -> int:
        self._backend.shrink()
        return 0

    def clear_intermediate_tensor(self) -> None:
        """None outlives a run."""
