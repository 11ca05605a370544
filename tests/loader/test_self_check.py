"""`python -m paddle_ext`, and the environment variables that it shows."""

import pytest

from paddle_ext.__main__ import main
from paddle_ext.inference.isolation import Failed
from tests.support import process

pytestmark = pytest.mark.any_paddle


def test_environment_variables():
    env = {"PADDLE_EXT_CPU_ISA": "baseline", "OMP_NUM_THREADS": 2}
    lines = process.finish(process.start("-m", "paddle_ext", env=env))[0].splitlines()
    assert {"isa baseline", "threads 2"} <= {" ".join(line.split()) for line in lines}
    _, err = process.finish(
        process.start("-m", "paddle_ext", env={"PADDLE_EXT_CPU_ISA": "sse9"}), 1
    )
    assert (
        "PADDLE_EXT_CPU_ISA must be one of [avx512_vnni, avx512, avx_vnni, avx2, baseline], got 'sse9'"
        in err
    )


def test_the_self_check_notices_two_builds_of_paddle(tmp_path, monkeypatch, capsys):
    (info := tmp_path / "paddlepaddle_gpu-3.0.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: paddlepaddle-gpu\nVersion: 3.0.0\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("sys.argv", ["paddle_ext"])
    assert main() == 1
    assert "paddlepaddle and paddlepaddle-gpu are both installed" in capsys.readouterr().err


def test_the_self_check_does_not_pass_a_model_that_runs_as_it_is(monkeypatch):
    def crash(*_):
        raise Failed("Paddle crashed")

    monkeypatch.setattr("paddle_ext.inference.layer.tracing.trace", crash)
    monkeypatch.setattr("sys.argv", ["paddle_ext"])
    with pytest.raises(UserWarning, match="runs as it is, since Paddle crashed"):
        main()
