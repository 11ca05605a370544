"""Runs an exported model and its optimised form on the same made-up inputs."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import paddle.inference

from .._paddle.graph import Value
from .saved import Draft
from .terms import Array

# Of the largest output. Rounding stays far below it, and a wrong graph far above.
TOLERANCE = 1e-3

# For the sizes that a model leaves open, other than the batch. Few models take every size.
_SIZES = (64, 224, 48, 320, 640, 3, 1)


def _open(graph: Path, is_reference: bool) -> Any:
    parameters = graph.with_suffix(".pdiparams")
    config = paddle.inference.Config(str(graph), str(parameters) if parameters.exists() else "")
    config.disable_glog_info()
    if is_reference:  # oneDNN and the fusing passes fail on some models, and get others wrong
        config.disable_mkldnn()
        config.switch_ir_optim(False)
    return paddle.inference.create_predictor(config)


def _shape(declared: Value, size: int) -> list[int]:
    return [n if n >= 0 else size if axis else 1 for axis, n in enumerate(declared.shape or ())]


def made_up(shape: Sequence[int], dtype: Any) -> Array:
    # Positive, since an input may be a scale; integers are 0 or 1, which any table holds.
    values = np.random.default_rng(0).uniform(0.5, 1.5, shape)
    return np.asarray(values.astype(dtype))


def _run(predictor: Any, inputs: dict[str, Array]) -> list[Array]:
    for name, array in inputs.items():
        predictor.get_input_handle(name).copy_from_cpu(array)
    predictor.run()
    return [
        predictor.get_output_handle(name).copy_to_cpu() for name in predictor.get_output_names()
    ]


def difference(expected: Array, result: Array) -> float:
    is_finite = np.isfinite(expected)
    if expected.shape != result.shape or np.isfinite(result[~is_finite]).any():
        return np.inf
    wanted, got = expected[is_finite].astype("float64"), result[is_finite].astype("float64")
    error = np.abs(np.nan_to_num(got - wanted, nan=np.inf)).max(initial=0)
    return float(error / max(np.abs(wanted).max(initial=0), 1e-6))


def largest_difference(draft: Draft) -> tuple[float, dict[str, Any]] | None:
    """Relative to the largest output, with the inputs' shapes. None if no guess at them runs."""
    reference = _open(draft.source, is_reference=True)
    for size in _SIZES:
        try:
            inputs = {name: made_up(_shape(x, size), x.dtype) for name, x in draft.inputs.items()}
            expected = _run(reference, inputs)
        except Exception:  # Paddle has no error type of its own
            continue
        results = _run(_open(draft.optimised, is_reference=False), inputs)
        shapes = {name: list(array.shape) for name, array in inputs.items()}
        return max(map(difference, expected, results)), shapes
    return None
