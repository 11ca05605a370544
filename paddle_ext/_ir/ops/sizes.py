"""The rule that makes sizes. Arithmetic on them is that of their arrays."""

from __future__ import annotations

import math

import numpy as np

from ..nodes import Known, extents
from .operands import rule


@rule("shape", "shape64")
def _shape(x: Known) -> Known:
    return np.array(extents(x), object)


@rule("numel")
def _numel(x: Known) -> Known:
    return np.array(math.prod(extents(x)), object)
