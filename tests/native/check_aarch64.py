"""Needs g++-aarch64-linux-gnu and qemu-user, so pytest runs it only when it is named."""

from tests.native.build import STORED_FILE, Toolchain, run

QEMU = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"]


def test_neon_kernels_under_qemu(graphs, tmp_path):
    toolchain = Toolchain(tmp_path, ["-O2"], prefix="aarch64-linux-gnu-")
    assert run(*QEMU, toolchain.checker("check_kernels.cc")) == "baseline ok\n"
    assert run(*QEMU, toolchain.checker("check_integers.cc")) == "baseline ok\n"
    run(*QEMU, toolchain.checker("check_network.cc"), 0, *graphs)
    assert run(*QEMU, toolchain.checker("check_api.c"), *graphs[:4]) == "4 ok\n"
    served = run(*QEMU, toolchain.checker("../../demos/serve.c"), STORED_FILE, 9)
    assert served.startswith("output_0 [1, 5]\nopened in ")
