"""Needs g++-aarch64-linux-gnu and qemu-user, so pytest runs it only when it is named."""

from tests.native.build import build_checkers, run
from tests.native.graphs import write_graphs

QEMU = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"]


def test_neon_kernels_under_qemu(tmp_path):
    checkers = build_checkers(tmp_path, "aarch64-linux-gnu-g++", ["-O2"], emulates_avx512=False)
    assert run(*QEMU, checkers["check_kernels"]) == "baseline ok\n"
    assert run(*QEMU, checkers["check_integers"]) == "baseline ok\n"
    run(*QEMU, checkers["check_network"], 0, *write_graphs(tmp_path))
