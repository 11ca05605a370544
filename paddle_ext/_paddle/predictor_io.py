"""What the predictor's handles get wrong: the dtypes of inputs, and bfloat16."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import paddle
from paddle.base import core

from .tensors import EagerTensor, dtype_name, to_numpy


def input_dtypes(graph: Path) -> dict[str, str]:
    """By input name. Before its first feed, a handle may say float32 whatever was declared."""
    if graph.suffix == ".json":
        program = paddle.pir.Program()
        core.deserialize_pir_program(str(graph), program)
        return {
            op.attrs()["name"]: dtype_name(op.result(0).dtype)
            for op in program.global_block().ops
            if op.name() in ("pd_op.data", "pd_op.feed")
        }
    program = core.ProgramDesc(graph.read_bytes())
    block = program.block(0)
    return {
        name: dtype_name(block.find_var(name.encode()).dtype())
        for name in program.get_feed_target_names()
    }


def write_input(handle: Any, array: np.ndarray[Any, Any], dtype: str) -> Any:
    """Returns what the handle may have borrowed, to be kept until the outputs are read."""
    array = np.asarray(array, order="C")
    if dtype != "bfloat16":
        handle.copy_from_cpu(array)  # which would take bfloat16's bits for int32
        return None
    tensor = EagerTensor(array, paddle.CPUPlace()).astype(dtype)
    handle.share_external_data(tensor)
    return tensor


def read_output(handle: Any) -> np.ndarray[Any, Any]:
    array: np.ndarray[Any, Any] = handle.copy_to_cpu()
    if handle.type().name != "BFLOAT16":
        return array
    # Paddle packs the bits into the first half of a float32 array.
    bits = array.reshape(-1).view(np.uint16)[: array.size].reshape(array.shape)
    return to_numpy(EagerTensor(bits, paddle.CPUPlace()))
