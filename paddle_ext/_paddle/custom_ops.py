"""Registering custom ops, and calling them in each mode."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import paddle
from paddle.base import core
from paddle.base.layer_helper import LayerHelper
from paddle.framework import in_pir_mode
from paddle.utils.cpp_extension import extension_utils

from . import patches
from .interrupts import delivering_ctrl_c
from .tensors import EagerTensor, Tensor

run_eager_op: Callable[..., list[Tensor]] = delivering_ctrl_c(core.eager._run_custom_op)

# The versions whose phi/common/thread_data_registry.h has the layout that lost_threads.cc mirrors.
_CHECKED_LAYOUTS = ("2.6.", "3.0.", "3.1.", "3.2.", "3.3.")


def paddle_build() -> tuple[Any, ...]:
    """Tells apart builds of Paddle whose libraries do not mix."""
    return (paddle.__version__, paddle.version.commit, paddle.version.cuda(), paddle.version.mkl())


def extension_flags() -> tuple[list[str], list[str]]:
    """What Paddle asks of a custom op's compiler, and of its linker."""
    extension = paddle.utils.cpp_extension.CppExtension(["any.cc"])
    cflags = [*extension.extra_compile_args, "-D_GLIBCXX_USE_CXX11_ABI=1"]
    # As Paddle's own build does. Each version has named its switch for the newest standard anew.
    add_standard = extension_utils.add_std_without_repeat
    add_standard(cflags, "unix", *[True] * (len(inspect.signature(add_standard).parameters) - 2))
    cflags = ["-std=c++17" if flag in ("-std=c++11", "-std=c++14") else flag for flag in cflags]
    if paddle.__version__.startswith(_CHECKED_LAYOUTS):
        cflags.append("-DPADDLE_EXT_PRIVATE_LAYOUTS_WERE_CHECKED")
    cflags += [f"-isystem{folder}" for folder in extension.include_dirs]
    ldflags = [f"-L{folder}" for folder in extension.library_dirs]
    for folder in extension.runtime_library_dirs:
        ldflags += ["-Xlinker", f"-rpath={folder}"]
    return cflags, [*ldflags, "-Wl,--no-as-needed", *extension.extra_link_args]


def register_ops(library: Path) -> None:
    """The legacy IR sees them after ``refresh_legacy_op_table``."""
    core.load_op_meta_info_and_register_op(str(library))


def refresh_legacy_op_table() -> None:
    update = paddle.base.framework.OpProtoHolder.instance().update_op_proto
    update(*[[] for _ in inspect.signature(update).parameters])  # Paddle 3.3 added an argument


def append_op(
    op: str,
    inputs: dict[str, Tensor],
    outputs: Sequence[str],
    attributes: dict[str, Any],
    name: str | None,
) -> list[Tensor]:
    """Adds a custom op to the graph being built."""
    if in_pir_mode():
        patches.refuse_second_derivatives_in_pir()
        values = [_as_pir_value(value) for value in inputs.values()]
        return list(paddle._C_ops._run_custom_op(op, *values, *attributes.values()))
    helper = LayerHelper(op, name=name)
    block = helper.main_program.current_block()

    def copy(source: Tensor, target: Tensor) -> None:
        helper.append_op(type="assign", inputs={"X": source}, outputs={"Out": target})

    inputs = dict(zip(inputs, with_uniform_gradients(block, list(inputs.values()), copy)))
    results = [helper.create_variable_for_type_inference("float32") for _ in outputs]
    helper.append_op(type=op, inputs=inputs, outputs=dict(zip(outputs, results)), attrs=attributes)
    return results


def with_uniform_gradients(
    block: Any, inputs: list[Tensor], add_copy: Callable[[Tensor, Tensor], None]
) -> list[Tensor]:
    """A legacy custom grad op fails when only some inputs want a gradient, so copy the others."""
    if all(variable.stop_gradient for variable in inputs):
        return inputs

    def copy(variable: Tensor) -> Tensor:
        result = block.create_var(shape=variable.shape, dtype=variable.dtype)
        add_copy(variable, result)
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


def op_exists(op: str) -> bool:
    return op in paddle.base.framework.OpProtoHolder.instance().op_proto_map


def op_schema(op: str) -> tuple[list[str], list[str], list[str]]:
    """The names of a custom op's inputs, attributes and outputs."""
    inputs, attributes, outputs = extension_utils.parse_op_info(op)
    return inputs, attributes, outputs
