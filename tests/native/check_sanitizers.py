"""Slow to compile, so pytest runs it only when it is named."""

import re

import pytest

from paddle_ext._native.settings import INSTRUCTION_SETS
from tests.native.build import EMULATING_AVX512, Toolchain, run
from tests.native.graphs import write_training_graphs


@pytest.fixture(scope="module")
def toolchain(tmp_path_factory):
    """This build also holds the engine to the compiler's warnings."""
    flags = [
        *("-Wall", "-Wextra", "-Werror"),
        "-O0",
        "-fsanitize=address,undefined,float-cast-overflow",
        "-fno-sanitize-recover=all",
        "-D_GLIBCXX_ASSERTIONS",
        EMULATING_AVX512,
    ]
    return Toolchain(tmp_path_factory.mktemp("sanitized"), flags)


def test_kernels_under_asan_and_ubsan(toolchain):
    output = run(toolchain.checker("check_kernels.cc"))
    for isa in ("baseline", "avx512"):
        assert f"{isa} ok" in output


def test_integer_kernels_with_their_instructions_written_out(toolchain):
    assert run(toolchain.checker("check_integers.cc")).split()[::2] == list(INSTRUCTION_SETS)


def test_damaged_graphs_under_asan_and_ubsan(toolchain, more_graphs):
    output = run(toolchain.checker("check_network.cc"), 300, *more_graphs)
    survived, refused = map(int, re.findall(r"\d+", output))
    assert survived > 500 and refused > 500


def test_training_graphs_under_asan_and_ubsan(toolchain, tmp_path):
    prefixes = write_training_graphs(tmp_path)
    assert run(toolchain.checker("check_training.cc"), *prefixes) == f"{len(prefixes)} trained\n"


def test_damaged_files_under_asan_and_ubsan(toolchain, graphs):
    files = [prefix.with_suffix(".pext") for prefix in graphs]
    ran, refused = map(
        int, re.findall(r"\d+", run(toolchain.checker("check_file.cc"), 150, *files))
    )
    assert ran > 100 and refused > 500
