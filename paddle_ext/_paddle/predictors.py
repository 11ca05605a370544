"""Opens and runs a predictor for our own use."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import paddle
import paddle.inference
from paddle.base import core

from .modes import BUILDING_A_GRAPH, HAS_PIR
from .tensors import EagerTensor, Tensor


def config_for(graph: Path, is_plain: bool, threads: int = 1) -> Any:
    """A plain one has no oneDNN and no fusing passes, which fail on some models or err."""
    parameters = graph.with_suffix(".pdiparams")
    config = paddle.inference.Config(str(graph), str(parameters) if parameters.exists() else "")
    config.disable_glog_info()
    config.set_cpu_math_library_num_threads(threads)
    if is_plain:
        config.disable_mkldnn()
        config.switch_ir_optim(False)
    return config


def open_predictor(graph: Path, is_plain: bool, threads: int = 1) -> Any:
    with BUILDING_A_GRAPH:
        return core.create_predictor(config_for(graph, is_plain, threads))


def run_on_tensors(predictor: Any, inputs: Sequence[Tensor], threads_after: int) -> list[Tensor]:
    """A run leaves the thread's BLAS with one thread, so ``threads_after`` is set again."""
    copies = [x.detach().clone() for x in inputs]  # a graph may write to its inputs
    try:
        for name, x in zip(predictor.get_input_names(), copies):
            x.name = name
            if not HAS_PIR:  # whose run crashes on a list of tensors
                predictor.get_input_handle(name).copy_from_cpu(x.numpy())
        if HAS_PIR:
            return list(predictor.run(copies))
        predictor.run()
        handles = map(predictor.get_output_handle, predictor.get_output_names())
        return [EagerTensor(handle.copy_to_cpu(), paddle.CPUPlace()) for handle in handles]
    finally:
        if threads_after > 1:
            core.set_num_threads(threads_after)


def use_one_thread() -> None:
    """For a forked child, which has lost the threads of OpenMP's pool."""
    core.set_num_threads(1)
