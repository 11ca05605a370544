import paddle
import pytest

from paddle_ext import _paddle
from tests.native.build import OPS, run


@pytest.mark.parametrize(
    ("version", "is_checked"),
    [("2.6.2", True), ("3.3.1", True), ("3.4.0", False), ("3.30.0", False), ("0.0.0", False)],
)
def test_paddles_list_of_threads_is_touched_on_checked_versions(version, is_checked, monkeypatch):
    monkeypatch.setattr(paddle, "__version__", version)
    defines = [flag for flag in _paddle.extension_flags()[0] if flag.startswith("-D")]
    code = run("g++", "-std=c++17", "-E", *defines, OPS / "ops/paddle/lost_threads.cc")
    assert "paddle_ext_forget_threads_at_forks" in code
    assert ("ThreadDataRegistry" in code) == is_checked
