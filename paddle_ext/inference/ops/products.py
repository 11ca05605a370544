"""Rules for matrix products."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..terms import Known, combine, make, squeeze, transpose, unsqueeze
from .arithmetic import scale
from .operands import need, rule


def _flipped(matrix: Known, is_flipped: bool) -> Any:
    *batch, rows, columns = range(matrix.ndim)
    return transpose(matrix, [*batch, columns, rows]) if is_flipped else matrix


@rule("matmul", "bmm")
def matmul(
    x: Known,
    y: Known,
    *,
    transpose_x: bool = False,
    transpose_y: bool = False,
    alpha: float = 1,
    head_number: int = 1,
) -> Known:
    need(head_number == 1, "it splits its inputs into heads")
    if y.ndim == 1 and x.ndim >= 2:
        return squeeze(matmul(x, unsqueeze(y, 1), transpose_x=transpose_x, alpha=alpha), x.ndim - 1)
    if x.ndim == 1 and y.ndim >= 2:
        return squeeze(matmul(unsqueeze(x, 0), y, transpose_y=transpose_y, alpha=alpha), y.ndim - 2)
    need(min(x.ndim, y.ndim) >= 2, "it multiplies two vectors")
    x, y = _flipped(x, transpose_x), _flipped(y, transpose_y)
    if isinstance(y, np.ndarray) and y.ndim == 2 and y.size:
        return scale(make("linear", x, y, np.zeros(y.shape[1])), alpha)
    return scale(make("matmul", x, y), alpha)


@rule("linear_v2")
def _linear(x: Known, weight: Known, bias: Known, *, transpose_weight: bool = False) -> Known:
    """What a CUDA build of Paddle writes for every Linear."""
    return combine("add", matmul(x, weight, transpose_y=transpose_weight), bias)
