"""Fixtures and settings for every suite."""

import os

# SOT runs small graphs eagerly, which would let its tests pass without ever building one.
os.environ["MIN_GRAPH_SIZE"] = "0"

import hypothesis
import paddle
import pytest

import paddle_ext as pe
from paddle_ext._native import library, settings
from tests.support import modes

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")


def _forced(name):
    default = settings.active_isa()
    settings.cap_isa(name)
    if settings.active_isa() != name:
        settings.cap_isa(default)
        pytest.skip(f"this processor has no {name}")
    yield name
    settings.cap_isa(default)


@pytest.fixture(params=["avx512", "avx2", "baseline"])
def isa(request):
    """Each width of vector."""
    yield from _forced(request.param)


@pytest.fixture(params=settings.INSTRUCTION_SETS)
def instruction_set(request):
    yield from _forced(request.param)


@pytest.fixture
def composed():
    """A switch that sends CPU tensors down the path for devices without a kernel of ours."""
    yield library.library().paddle_ext_force_composed
    library.library().paddle_ext_force_composed(False)


@pytest.fixture(params=modes.ALL)
def mode(request):
    return request.param


@pytest.fixture(params=modes.STATIC)
def static_mode(request):
    return request.param


@pytest.fixture(autouse=True)
def clean_state():
    paddle.seed(0)
    yield
    paddle.disable_static()
    pe.set_num_threads(1)
