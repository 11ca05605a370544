"""Seeds for the tests of random models."""

import pytest


def seeds(count, on_every_paddle):
    """The first few try each op's spelling in another Paddle. The rest only try the engine more."""
    later = (pytest.param(n, marks=pytest.mark.any_paddle) for n in range(on_every_paddle, count))
    return [*range(on_every_paddle), *later]
