"""Fixtures and settings for every suite."""

import gc
import os
import sys

# SOT runs small graphs eagerly, which would let its tests pass without ever building one.
os.environ["MIN_GRAPH_SIZE"] = "0"

import hypothesis
import paddle
import pytest

import paddle_ext as pe
from paddle_ext._native import library
from paddle_ext._paddle.static_functions import _forget_failed_traces
from tests.support import instruction_sets, modes

# Paddle reads the source of the whole call stack for each op that it builds, and pytest's is deep.
sys.tracebacklimit = 16

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(
    params=[pytest.param(name, marks=pytest.mark.any_paddle) for name in instruction_sets.WIDTHS]
)
def isa(request):
    """Each width of vector. A test that needs them is about the engine, which sees no Paddle."""
    if not instruction_sets.select(request.param):
        pytest.skip(f"this processor has no {request.param}")
    return request.param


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


@pytest.fixture(autouse=True, scope="module")
def small_heap():
    """Each collection, and each scan of the heap, would visit all that earlier modules left."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def clean_state():
    paddle.seed(0)
    yield
    paddle.disable_static()
    # Assigning to a slice in a Program leaves such records too, which outlive its values.
    _forget_failed_traces()
    pe.set_num_threads(1)
    instruction_sets.select(instruction_sets.USUAL)
