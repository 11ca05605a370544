"""CANN's older style of Python node: a class whose methods take messages and set outputs."""

from __future__ import annotations

import copy
import dataclasses
import inspect
import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from . import _work
from ._cann import absence, absent
from ._errors import DfException, log
from ._values import FlowFlag, FlowInfo, Tensor, TensorArray, alloc_tensor
from ._work import Gap, Packet, Row, Step

__all__ = [
    "FlowFuncLogger",
    "FlowMsg",
    "MetaRunContext",
    "PyMetaParams",
    "init_wrapper",
    "proc_wrapper",
]

FLOW_FUNC_SUCCESS = 0
FLOW_FUNC_ERR_PARAM_INVALID = 164000
FLOW_FUNC_ERR_ATTR_NOT_EXITS = 164001
FLOW_FUNC_ERR_ATTR_TYPE_MISMATCH = 164002
FLOW_FUNC_FAILED = 564000
FLOW_FUNC_ERR_TIME_OUT_ERROR = 564001
FLOW_FUNC_ERR_USER_DEFINE_START = 9900000
FLOW_FUNC_ERR_USER_DEFINE_END = 9999999
FLOW_FLAG_EOS, FLOW_FLAG_SEG = FlowFlag
MSG_TYPE_TENSOR_DATA, MSG_TYPE_RAW_MSG, MSG_TYPE_PICKLED_MSG = 0, 1, 65535

BalanceConfig = absent("BalanceConfig", "leave it out: whichever replica is free takes an item")


def init_wrapper() -> Callable[[Any], Any]:
    """Marks the method that is given a PyMetaParams, before the first item."""
    return _marker("_is_flow_init", True)


def proc_wrapper(func_list: str | None = None) -> Callable[[Any], Any]:
    """Marks a method that takes ``(context, messages)``. "i0,i1,o0" lists its share of the node."""
    if not isinstance(func_list, str) or not re.fullmatch(
        r"i[0-9]+(,[io][0-9]+)*", func_list.replace(" ", "")
    ):
        raise DfException(
            f'proc_wrapper: func_list must list inputs and outputs, as in "i0,i1,o0", got '
            f"{func_list!r}."
        )
    ports = [[int(index) for index in re.findall(f"{side}([0-9]+)", func_list)] for side in "io"]
    return _marker("_flow_ports", ports)


def _marker(name: str, value: Any) -> Callable[[Any], Any]:
    def mark(function: Any) -> Any:
        setattr(function, name, value)
        return function

    return mark


class FlowFuncLogger:
    """Writes to the ``paddle_ext.dataflow`` logger."""

    debug, info, warn, error = log.debug, log.info, log.warning, log.error
    run_info, run_error = log.info, log.error


logger = FlowFuncLogger()


def _info_field(name: str) -> tuple[Callable[[FlowMsg], int], Callable[[FlowMsg, int], None]]:
    return (
        lambda self: getattr(self._info, name),
        lambda self, value: setattr(self._info, name, value),
    )


class FlowMsg:
    """A value with its FlowInfo."""

    def __init__(self, value: Any, info: FlowInfo) -> None:
        self._value, self._info, self._code = value, copy.copy(info), FLOW_FUNC_SUCCESS

    def get_msg_type(self) -> int:
        if self._value is None or isinstance(self._value, (Tensor, np.ndarray)):
            return MSG_TYPE_TENSOR_DATA
        return MSG_TYPE_RAW_MSG if isinstance(self._value, bytearray) else MSG_TYPE_PICKLED_MSG

    def get_tensor(self) -> Tensor | None:
        return None if self._value is None else Tensor(self._value)

    def get_raw_data(self) -> memoryview:
        return memoryview(self._value)

    def get_ret_code(self) -> int:
        return self._code

    def set_ret_code(self, ret_code: int) -> None:
        """Any but 0 makes it a failed item."""
        self._code = ret_code

    get_start_time, set_start_time = _info_field("start_time")
    get_end_time, set_end_time = _info_field("end_time")
    get_flow_flags, set_flow_flags = _info_field("flow_flags")
    get_transaction_id, set_transaction_id = _info_field("transaction_id")
    set_msg_type = absent("set_msg_type", "a @pyflow node passes on any object")
    set_route_label = absent("set_route_label", "give each route an output of its own")


def _attribute(kind: type, depth: int = 0) -> Callable[[PyMetaParams, str], tuple[int, Any]]:
    def fits(value: Any, depth: int) -> bool:
        if depth:
            return isinstance(value, list) and all(fits(item, depth - 1) for item in value)
        return isinstance(value, kind) and isinstance(value, bool) == (kind is bool)

    def get(self: PyMetaParams, name: str) -> tuple[int, Any]:
        blank = [] if depth else None if kind is np.dtype else kind()
        if name not in self._parameters:
            return FLOW_FUNC_ERR_ATTR_NOT_EXITS, blank
        if not fits(self._parameters[name], depth):
            return FLOW_FUNC_ERR_ATTR_TYPE_MISMATCH, blank
        return FLOW_FUNC_SUCCESS, self._parameters[name]

    return get


class PyMetaParams:
    """Describes the node. Each ``get_attr_`` gives a code and a value from ``set_init_param``."""

    def __init__(self, name: str, arity: tuple[int, int], parameters: Mapping[str, Any]) -> None:
        self._name, self._arity, self._parameters = name, arity, parameters

    def get_name(self) -> str:
        return self._name

    def get_input_num(self) -> int:
        return self._arity[0]

    def get_output_num(self) -> int:
        return self._arity[1]

    get_attr_bool, get_attr_bool_list = _attribute(bool), _attribute(bool, 1)
    get_attr_float, get_attr_float_list = _attribute(float), _attribute(float, 1)
    get_attr_int, get_attr_int_list = _attribute(int), _attribute(int, 1)
    get_attr_int_list_list = _attribute(int, 2)
    get_attr_str, get_attr_str_list = _attribute(str), _attribute(str, 1)
    get_attr_tensor_dtype = _attribute(np.dtype)
    get_attr_tensor_dtype_list = _attribute(np.dtype, 1)
    get_running_device_id = staticmethod(_work.get_running_device_id)
    get_running_instance_id = staticmethod(_work.get_running_instance_id)
    get_running_instance_num = staticmethod(_work.get_running_instance_num)
    get_work_path = absent("get_work_path", "pass the folder with set_init_param")


class MetaRunContext:
    """Collects the outputs of one call. They move on when it returns."""

    def __init__(self, outputs: Sequence[int], info: FlowInfo) -> None:
        self._info = info
        self._outputs: dict[int, list[Packet]] = {index: [] for index in outputs}

    def alloc_tensor_msg(self, shape: Sequence[int], dtype: Any, align: int = 64) -> FlowMsg:
        return self.to_flow_msg(alloc_tensor(shape, dtype, align))

    def alloc_raw_data_msg(self, size: int, align: int = 64) -> FlowMsg:
        return FlowMsg(bytearray(size), self._info)

    def alloc_empty_data_msg(self) -> FlowMsg:
        return FlowMsg(None, self._info)

    def to_flow_msg(self, tensor: Tensor) -> FlowMsg:
        return FlowMsg(tensor, self._info)

    def set_output(self, index: int, output: Any, balance_config: None = None) -> int:
        """``output`` is a FlowMsg, or an array, which is copied."""
        if index not in self._outputs:
            raise DfException(
                f"set_output: index must be among those of the method's proc_wrapper, "
                f"{list(self._outputs)}, got {index!r}."
            )
        if not isinstance(output, FlowMsg):
            output = FlowMsg(Tensor(output).numpy(copy=True).view(TensorArray), self._info)
        value = Gap.FAILED if output._code else output._value
        self._outputs[index].append(Packet(value, copy.copy(output._info)))
        return FLOW_FUNC_SUCCESS

    def get_user_data(self, size: int, offset: int = 0) -> bytearray:
        return self._info.get_user_data(size, offset)

    def get_exception(self) -> tuple[bool, int, int]:
        """There is never one, since a failed item reaches no method."""
        return False, 0, 0

    raise_exception = absent("raise_exception", "return a failing code, which fails the item")
    run_flow_model = absent("run_flow_model", "give the model a node of its own")
    set_multi_outputs = absent("set_multi_outputs", "call set_output for each")


@dataclasses.dataclass(frozen=True, eq=False)
class _Proc(Step):
    def rows(self, target: Any, inputs: Row) -> Iterator[Row]:
        context = MetaRunContext(self.outputs, inputs[0].info)
        _call(getattr(target, self.method or ""), context, [FlowMsg(*packet) for packet in inputs])
        skipped = Packet(Gap.SKIPPED, inputs[0].info)
        columns = (packets or [skipped] for packets in context._outputs.values())
        return itertools.zip_longest(*columns, fillvalue=skipped)


def _call(method: Any, *arguments: Any) -> None:
    if (code := method(*arguments)) != FLOW_FUNC_SUCCESS:
        raise RuntimeError(f"{method.__name__} returned {code!r}, not FLOW_FUNC_SUCCESS")


def _steps(cls: type, input_num: int, output_num: int) -> list[Step]:
    steps: list[Step] = [
        _Proc(member._flow_ports[0], member._flow_ports[1], name)
        for name, member in inspect.getmembers(cls)
        if hasattr(member, "_flow_ports")
    ]
    inputs = sorted(index for step in steps for index in step.inputs)
    outputs = sorted(index for step in steps for index in step.outputs)
    if len(set(outputs)) < len(outputs):
        raise absence("sharing of an output between methods", "give each an output of its own")
    if (inputs, outputs) != (list(range(input_num)), list(range(output_num))):
        raise DfException(
            f"the proc_wrapper methods of {cls.__name__} must list each of the node's {input_num} "
            f"inputs and {output_num} outputs once, got {inputs} and {outputs}; use @pyflow for a "
            "plain class."
        )
    return steps


def _construct(cls: type, parameters: PyMetaParams) -> Any:
    target = cls()
    for name, member in inspect.getmembers(cls):
        if hasattr(member, "_is_flow_init"):
            _call(getattr(target, name), parameters)
    return target
