"""Decides whether two sets of outputs are the same but for rounding."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._paddle import Array

# Relative to the largest output. Rounding stays far below it, and a wrong graph far above.
TOLERANCE = 1e-3
ERROR_BOUNDS = {"int16": 0.003, "int8": 0.05}  # of relative_error

# Some models magnify any rounding. To recognise them, the reference runs _REPEATS times on inputs
# with a little relative noise: the least of these that changes its outputs at all.
_NUDGES, _REPEATS = (1e-6, 3e-5, 1e-3), 3
# We may differ so many times more than that: we round at every layer, not only at the input.
_SLACK = 30
# This share of labels may differ in any case, since an argmax over many pixels has near ties.
_SHARE_OF_TIES = 1e-4


def made_up(shape: Sequence[int], dtype: Any, is_signed: bool = False, seed: int = 0) -> Array:
    """Integers are 0 or 1, which index any table. Floats are positive unless ``is_signed``."""
    rng = np.random.default_rng(seed)
    if is_signed and np.issubdtype(dtype, np.inexact):
        return np.asarray(rng.standard_normal(shape).astype(dtype))
    return np.asarray(rng.uniform(0.5, 1.5, shape).astype(dtype))


def varied(x: Array) -> Array:
    """Other numbers that are likely to be as valid: smaller ids and sizes, and another mask."""
    if x.dtype.kind not in "biu":
        return np.array(np.flip(x), order="C")
    if x.max(initial=0) > 1:
        return np.where(x > 1, x // 2, x)
    toggled = np.array(x, order="C")
    toggled.reshape(-1)[::-2] = toggled.reshape(-1)[::-2] == 0
    return toggled


def difference(expected: Array, result: Array) -> float:
    """The largest, relative to the largest number expected."""
    if (expected.shape, expected.dtype) != (result.shape, result.dtype):
        return np.inf
    is_finite = np.isfinite(expected)
    if np.isfinite(result[~is_finite]).any():
        return np.inf
    wide = np.promote_types(expected.dtype, "float64")
    wanted, got = expected[is_finite].astype(wide), result[is_finite].astype(wide)
    error = np.nan_to_num(np.abs(got - wanted), nan=np.inf, posinf=np.inf).max(initial=0)
    return float(error / max(np.abs(wanted).max(initial=0), 1e-6))


def relative_error(
    expected: Sequence[Sequence[Array]], results: Sequence[Sequence[Array]]
) -> float:
    """The mean of |difference| / |expected|, over some runs and their outputs.

    For labels it is the share that changed. Outputs of unlike shapes, as after NMS, are left out.
    """

    def error(wanted: Array, got: Array) -> float:
        if wanted.dtype.kind != "f":
            return _share_changed(wanted, got)
        is_finite = np.isfinite(wanted)
        wanted, got = (y[is_finite].astype("float64") for y in (wanted, got))
        found = np.linalg.norm(got - wanted) / max(float(np.linalg.norm(wanted)), 1e-30)
        return float(found) if np.isfinite(found) else np.inf

    pairs = [pair for outputs in zip(expected, results) for pair in zip(*outputs)]
    return float(np.mean([error(a, b) for a, b in pairs if a.shape == b.shape and a.size] or [0]))


def _share_changed(expected: Array, result: Array) -> float:
    return float(np.mean(expected != result)) if expected.shape == result.shape else np.inf


def _nudged(x: Array, nudge: float, seed: int) -> Array:
    if not np.issubdtype(x.dtype, np.floating):
        return x
    noise = np.random.default_rng(seed).choice([-nudge, nudge], x.shape)
    return np.asarray((x * (1 + noise)).astype(x.dtype))


def disagreement(
    reference: Callable[[Sequence[Array]], Sequence[Array]],
    inputs: Sequence[Array],
    expected: Sequence[Array],
    results: Sequence[Array],
) -> str | None:
    """How the results differ, unless the reference differs as much from itself under a nudge.

    ``expected`` is what ``reference`` gives for ``inputs``.
    """
    if len(expected) != len(results):
        return f"there are {len(results)} outputs in place of {len(expected)}"
    echoes: list[Sequence[Array]] = []
    for index, (wanted, got) in enumerate(zip(expected, results)):
        if (error := difference(wanted, got)) <= TOLERANCE:
            continue
        for nudge in () if echoes else _NUDGES:
            echoes = [reference([_nudged(x, nudge, n) for x in inputs]) for n in range(_REPEATS)]
            if any(difference(*pair) for echo in echoes for pair in zip(expected, echo)):
                break
        is_labels = wanted.dtype.kind in "biuf" and np.array_equal(wanted, np.round(wanted))
        measure = _share_changed if is_labels else difference
        allowed = _SLACK * max(measure(wanted, echo[index]) for echo in echoes)
        if (
            wanted.dtype == got.dtype
            and measure(wanted, got) <= allowed + is_labels * _SHARE_OF_TIES
        ):
            continue
        if (wanted.shape, wanted.dtype) != (got.shape, got.dtype):
            return (
                f"output {index} is {got.dtype} {list(got.shape)} in place of "
                f"{wanted.dtype} {list(wanted.shape)}"
            )
        return f"the outputs differ by {error:.1e} of the largest"
    return None
