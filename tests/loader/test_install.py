"""The package as users get it: installed away from the checkout, and loaded in a new process."""

import importlib.metadata
import shutil
import subprocess

import pytest

from paddle_ext.__main__ import main
from paddle_ext.inference.isolation import Failed
from tests.support import process

pytestmark = pytest.mark.any_paddle


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A git repository of the working tree, with its sdist and the wheel built from that."""
    folder = tmp_path_factory.mktemp("install") / "repo"
    shutil.copytree(
        process.ROOT, folder, ignore=shutil.ignore_patterns(".*", "*.egg-info", "build")
    )
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init", "-q"], ["add", "."], [*identity, "commit", "-qm", "Snapshot"]):
        subprocess.run(["git", *arguments], cwd=folder, check=True)
    process.finish(
        process.start("-m", "build", "--no-isolation", cwd=folder, env={"PYTHONPATH": ""})
    )
    return folder


@pytest.mark.parametrize("source", ["*.whl", "*.tar.gz", "git"])
def test_installed_package_works(checkout, source, tmp_path):
    package = (
        f"git+{checkout.as_uri()}" if source == "git" else next(checkout.glob(f"dist/{source}"))
    )
    site = tmp_path / "site packages"
    pip = ["-m", "pip", "install", "--no-deps", "--no-build-isolation", "--no-index"]
    process.finish(process.start(*pip, "--target", site, package, env={"PYTHONPATH": ""}))
    assert {path.name.partition("-")[0] for path in site.iterdir()} == {"paddle_ext"}

    code = "import paddle_ext._self_check as m; print(m.sys.modules[m.active_isa.__module__].SOURCES); exit(m.main())"
    out, err = process.finish(process.start("-c", code, env={"PYTHONPATH": site}, cwd=tmp_path))
    assert out.startswith(str(site / "paddle_ext" / "custom_ops"))
    assert "depthwise_conv2d  ok" in out
    assert "paddle_ext: compiling" not in err, "the installed sources differ from the checkout's"


def test_what_build_makes_asks_for_paddle(checkout):
    (wheel,) = importlib.metadata.distributions(path=list(map(str, checkout.glob("dist/*.whl"))))
    assert "paddlepaddle>=2.6.2" in wheel.requires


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
