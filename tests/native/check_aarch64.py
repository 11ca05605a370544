"""Needs g++-aarch64-linux-gnu and qemu-user, so pytest runs it only when it is named."""

import subprocess

from tests.native.build import build_checker


def test_neon_kernels_under_qemu(tmp_path):
    checker = build_checker(tmp_path, "aarch64-linux-gnu-g++", ["-O3"], wide=False)
    command = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", checker]
    assert (
        subprocess.run(command, capture_output=True, text=True, check=True).stdout
        == "baseline ok\n"
    )
