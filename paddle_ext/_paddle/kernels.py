"""Where Paddle's versions compute differently. A model follows the version that optimises it."""

from __future__ import annotations

import paddle

_RELEASE = tuple(int(part) for part in paddle.__version__.split(".")[:2])


def _is_before(*release: int) -> bool:
    return (0, 0) < _RELEASE < release  # a development build calls itself 0.0


# Floats that lie at most so far apart count as equal.
EQUALITY_TOLERANCE = 1e-8 if _is_before(3, 1) else 0
# Halfway between two pixels, a nearest grid_sample takes the farther from zero, or else the even.
SAMPLES_TIES_AWAY = _is_before(3, 2)
# The same of round.
ROUNDS_TIES_AWAY = _is_before(3, 1)
# In dygraph, ``x / 47`` divides. Before, and in any graph, it multiplies by the rounded 1 / 47.
DIVIDES_BY_A_NUMBER = not _is_before(3, 3)
