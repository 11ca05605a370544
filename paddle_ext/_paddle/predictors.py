"""Runs a predictor for our own use."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

import paddle
from paddle.base import core

from .modes import HAS_PIR
from .tensors import EagerTensor, Tensor

_process_with_threads: int | None = None


def usable_threads(wanted: int) -> int:
    """For Paddle's ops. In a forked child, OpenMP may wait for ever for its parent's threads."""
    global _process_with_threads
    if wanted > 1 and _process_with_threads is None:
        _process_with_threads = os.getpid()
    return wanted if _process_with_threads == os.getpid() else 1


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
