"""Slow to compile, so pytest runs it only when it is named."""

import subprocess

from paddle_ext._native.library import active_isa
from tests.native.build import build_checker


def test_kernels_under_asan_and_ubsan(tmp_path):
    flags = ["-O0", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    checker = build_checker(tmp_path, "g++", flags)
    result = subprocess.run([checker], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    for isa in (active_isa(), "baseline", "avx512"):
        assert f"{isa} ok" in result.stdout
