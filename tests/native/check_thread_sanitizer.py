"""Slow to compile, so pytest runs it only when it is named."""

import pytest

from tests.native.build import Toolchain, run

# ThreadSanitizer cannot start where Linux randomises addresses widely.
FIXED_ADDRESSES = ["setarch", "--addr-no-randomize"]


@pytest.fixture(scope="module")
def toolchain(tmp_path_factory):
    """Threads work alike under every instruction set, and one compiles sooner."""
    flags = ["-O0", "-fsanitize=thread", "-DPADDLE_EXT_BASELINE_ONLY"]
    return Toolchain(tmp_path_factory.mktemp("threads"), flags)


def test_the_pool_under_many_callers_failures_and_forks(toolchain):
    assert run(*FIXED_ADDRESSES, toolchain.checker("check_pool.cc")) == "ok\n"


def test_sessions_on_several_threads(toolchain, graphs):
    output = run(*FIXED_ADDRESSES, toolchain.checker("check_api.c"), *graphs)
    assert output == f"{len(graphs)} ok\n"
