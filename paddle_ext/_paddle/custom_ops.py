"""Every difference between Paddle versions and graph modes, behind plain functions."""

from __future__ import annotations

import functools
import inspect
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import paddle
from paddle.base import core
from paddle.base.data_feeder import convert_dtype
from paddle.base.layer_helper import LayerHelper
from paddle.framework import in_pir_mode
from paddle.utils.cpp_extension import extension_utils

Function = TypeVar("Function", bound=Callable[..., Any])

# A dygraph Tensor, a PIR Value or a legacy Variable.
Tensor = Any

HAS_PIR = not paddle.__version__.startswith("2.")

in_dygraph: Callable[[], bool] = paddle.in_dynamic_mode
run_eager_op: Callable[..., list[Tensor]] = core.eager._run_custom_op

EagerTensor = core.eager.Tensor
_PirValue = getattr(paddle.pir, "Value", ())
_LegacyVariable = paddle.base.framework.Variable


def paddle_build() -> tuple[Any, ...]:
    """Tells apart builds of Paddle whose libraries do not mix."""
    return (paddle.__version__, paddle.version.commit, paddle.version.cuda(), uses_intel_openmp())


def uses_intel_openmp() -> bool:
    return Path(paddle.sysconfig.get_lib(), "libiomp5.so").exists()


def register_ops(library: Path) -> None:
    """The legacy IR sees them after ``refresh_legacy_op_table``."""
    core.load_op_meta_info_and_register_op(str(library))


def refresh_legacy_op_table() -> None:
    update = paddle.base.framework.OpProtoHolder.instance().update_op_proto
    update(*[[] for _ in inspect.signature(update).parameters])  # Paddle 3.3 added an argument


def in_legacy_graph() -> bool:
    return not in_dygraph() and not in_pir_mode()


def is_pir_program(program: Any) -> bool:
    return isinstance(program, paddle.pir.Program)


def is_program(program: Any) -> bool:
    return is_pir_program(program) or isinstance(program, paddle.base.framework.Program)


def is_graph_value(value: Any) -> bool:
    if isinstance(value, EagerTensor):
        return False
    if isinstance(value, _PirValue):
        return bool(value.is_dense_tensor_type())
    return isinstance(value, _LegacyVariable)


def is_tensor(value: Any) -> bool:
    if isinstance(value, EagerTensor):
        # to_static lets a function close over dygraph tensors.
        return bool(value.is_dense()) and (in_dygraph() or _in_to_static())
    return not in_dygraph() and is_graph_value(value)


def _in_to_static() -> bool:
    return bool(paddle.base.dygraph.base.in_to_static_mode())


def dtype_name(dtype: Any) -> str:
    """NumPy's name for a Paddle dtype, but "bfloat16" where Paddle would say "uint16"."""
    # Hashing and comparing a dtype take microseconds.
    return "float32" if dtype is paddle.float32 else _dtype_name(dtype)


@functools.cache
def _dtype_name(dtype: Any) -> str:
    name = str(convert_dtype(dtype))
    return "bfloat16" if name == "uint16" else name


def amp_is_on() -> bool:
    if in_legacy_graph():
        return False
    return (
        bool(core._get_amp_attrs()._amp_level != core.AmpLevel.O0)
        if hasattr(core, "_get_amp_attrs")
        else bool(paddle.base.framework._dygraph_tracer()._amp_level != core.AmpLevel.O0)
    )


def device_of(x: Tensor) -> str:
    """ "cpu", "npu", "gpu" and so on. A graph is expected to run on the current device."""
    if not in_dygraph():
        return str(paddle.get_device().partition(":")[0])
    place = x.place
    if place.is_cpu_place():
        return "cpu"
    return str(place.custom_device_type()) if place.is_custom_place() else "other"


def runs_in_every_mode(function: Function) -> Function:
    """Has ``to_static`` call ``function`` as one step, not convert or trace its Python."""
    if marker := getattr(paddle.jit, "marker", None):
        marker.unified(function)
        return function

    from paddle.jit.sot.utils import no_eval_frame, paddle_api_config

    if not HAS_PIR:  # Paddle 2.6 aborts on a custom op in a SOT graph, so run it between two
        function = functools.wraps(function)(no_eval_frame(function))  # type: ignore[assignment]
        paddle_api_config.add_break_graph_apis([function])
    paddle_api_config.paddle_api_list.append(function)
    paddle.jit.not_to_static(function)
    return function


def append_op(
    op: str,
    inputs: dict[str, Tensor],
    outputs: Sequence[str],
    attributes: dict[str, Any],
    name: str | None,
) -> list[Tensor]:
    """Adds a custom op to the graph being built."""
    if in_pir_mode():
        values = [_as_pir_value(value) for value in inputs.values()]
        return list(paddle._C_ops._run_custom_op(op, *values, *attributes.values()))
    helper = LayerHelper(op, name=name)
    block = helper.main_program.current_block()
    inputs = dict(
        zip(inputs, with_uniform_gradients(block, list(inputs.values()), helper.append_op))
    )
    results = [helper.create_variable_for_type_inference("float32") for _ in outputs]
    helper.append_op(type=op, inputs=inputs, outputs=dict(zip(outputs, results)), attrs=attributes)
    return results


def with_uniform_gradients(
    block: Any, inputs: list[Tensor], add_op: Callable[..., Any]
) -> list[Tensor]:
    """A legacy custom grad op fails when only some inputs want a gradient, so copy the others."""
    if all(variable.stop_gradient for variable in inputs):
        return inputs

    def copy(variable: Tensor) -> Tensor:
        result = block.create_var(shape=variable.shape, dtype=variable.dtype)
        add_op(type="assign", inputs={"X": variable}, outputs={"Out": result})
        result.stop_gradient = False
        return result

    return [copy(variable) if variable.stop_gradient else variable for variable in inputs]


def _as_pir_value(value: Tensor) -> Tensor:
    if not isinstance(value, EagerTensor):
        return value
    return paddle.pir.core._convert_into_value(value)


def remove_op_of(result: Tensor) -> None:
    """Takes back the op that ``append_op`` just added."""
    if in_pir_mode():
        op = result.get_defining_op()
        op.get_parent_block().remove_op(op)
    else:
        result.block._remove_op(result.block.ops.index(result.op))


def write_into(target: Tensor, result: Tensor, is_input: bool) -> Tensor:
    """Has a tensor that the caller declared receive a result, and returns what now holds it."""
    if in_legacy_graph():
        result.op._rename_output(result.name, target.name)
        target.op, target.stop_gradient = result.op, result.stop_gradient
        return target
    if is_input and not target.persistable:  # a gradient, or the caller, may still read it
        return result
    if in_pir_mode() and is_graph_value(target) and not target.persistable:
        declaration, block = target.get_defining_op(), result.get_defining_op().get_parent_block()
        if declaration is not None and declaration.name() == "pd_op.data":
            if _in_to_static() or not target.use_empty() or declaration.get_parent_block() != block:
                return result  # only a feed can fill it
            target.value_assign(result)
            block.remove_op(declaration)  # or the executor would ask for it to be fed
            return target
    if not result.stop_gradient:
        warnings.warn(
            "py_func: the variable given as out receives the values but no gradient; use the "
            "returned tensor, and give an InputSpec as out.",
            stacklevel=1,
        )
    with paddle.no_grad():
        paddle.assign(result.detach(), target)
    return result


def is_same(a: Any, b: Any) -> bool:
    return a is b or (isinstance(a, _PirValue) and isinstance(b, _PirValue) and a.is_same(b))


def npu_uses_private_formats() -> bool:
    flags = paddle.base.framework._global_flags()
    return "FLAGS_npu_storage_format" in flags and bool(flags["FLAGS_npu_storage_format"])


def op_exists(op: str) -> bool:
    return op in paddle.base.framework.OpProtoHolder.instance().op_proto_map


def op_schema(op: str) -> tuple[list[str], list[str], list[str]]:
    """The names of a custom op's inputs, attributes and outputs."""
    inputs, attributes, outputs = extension_utils.parse_op_info(op)
    return inputs, attributes, outputs
