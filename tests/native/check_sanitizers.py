"""Slow to compile, so pytest runs it only when it is named."""

import re

import pytest

from paddle_ext._native.library import INSTRUCTION_SETS
from tests.native.build import build_checkers, run
from tests.native.graphs import write_graphs, write_training_graphs


@pytest.fixture(scope="module")
def checkers(tmp_path_factory):
    flags = [
        "-O0",
        "-fsanitize=address,undefined,float-cast-overflow",
        "-fno-sanitize-recover=all",
        "-D_GLIBCXX_ASSERTIONS",
    ]
    return build_checkers(tmp_path_factory.mktemp("sanitized"), "g++", flags)


def test_kernels_under_asan_and_ubsan(checkers):
    output = run(checkers["check_kernels"])
    for isa in ("baseline", "avx512"):
        assert f"{isa} ok" in output


def test_integer_kernels_with_their_instructions_written_out(checkers):
    assert run(checkers["check_integers"]).split()[::2] == list(INSTRUCTION_SETS)


def test_damaged_graphs_under_asan_and_ubsan(checkers, tmp_path):
    output = run(checkers["check_network"], 300, *write_graphs(tmp_path, rounds=3))
    survived, refused = map(int, re.findall(r"\d+", output))
    assert survived > 500 and refused > 500


def test_training_graphs_under_asan_and_ubsan(checkers, tmp_path):
    prefixes = write_training_graphs(tmp_path)
    assert run(checkers["check_training"], *prefixes) == f"{len(prefixes)} trained\n"
