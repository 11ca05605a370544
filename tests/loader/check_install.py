"""The package as users get it: installed away from the checkout, and loaded in a new process.

pip is slow, so pytest runs this only when it is named.
"""

import importlib.metadata
import shutil
import subprocess
import sysconfig
import venv
import zipfile

import pytest

import paddle_ext as pe
from paddle_ext._native.build import cache_dir
from tests.support import process

# setup.py then finds the engine that the tests use, and does not compile it again.
BUILDING = {"PYTHONPATH": "", "PADDLE_EXT_CACHE_DIR": cache_dir()}
PIP = [
    "-m",
    "pip",
    "install",
    "--no-deps",
    "--no-build-isolation",
    "--no-index",
    "--no-compile",
    "--target",
]


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A git repository of the working tree, with its sdist and the wheel built from that."""
    pe.load_ops()
    folder = tmp_path_factory.mktemp("install") / "repo"
    shutil.copytree(
        process.ROOT, folder, ignore=shutil.ignore_patterns(".*", "*.egg-info", "build")
    )
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init", "-q"], ["add", "."], [*identity, "commit", "-qm", "Snapshot"]):
        subprocess.run(["git", *arguments], cwd=folder, check=True)
    process.finish(process.start("-m", "build", "--no-isolation", cwd=folder, env=BUILDING))
    return folder


@pytest.mark.parametrize("source", ["*.whl", "*.tar.gz", "git"])
def test_installed_package_works(checkout, source, tmp_path):
    package = (
        f"git+{checkout.as_uri()}" if source == "git" else next(checkout.glob(f"dist/{source}"))
    )
    site = tmp_path / "site packages"
    process.finish(process.start(*PIP, site, package, env=BUILDING))
    assert {path.name.partition("-")[0] for path in site.iterdir()} == {"paddle_ext"}

    code = """
        import paddle, paddle_ext as pe
        print(pe.depthwise_conv2d(paddle.ones([1, 1, 3, 3]), paddle.ones([1, 1, 3, 3])).item())
        print(*{line.split(None, 5)[5] for line in open("/proc/self/maps") if "libpaddle_ext.so" in line})
    """
    env = {"PYTHONPATH": site, "CXX": "no-such-g++"}  # so its ops must be those in the cache
    answer, engines = process.python(code, env=env, cwd=tmp_path).strip().splitlines()
    assert (answer, engines) == ("9.0", str(site / "paddle_ext/lib/libpaddle_ext.so"))


def test_one_wheel_serves_every_python_and_holds_only_what_first_use_compiles(checkout):
    (wheel,) = checkout.glob("dist/*.whl")
    assert wheel.stem.endswith(f"-py3-none-{sysconfig.get_platform().replace('-', '_')}")
    names = zipfile.ZipFile(wheel).namelist()
    assert {name.split("/")[2] for name in names if name.endswith(".cc")} == {"ops", "npu"}
    assert "paddle_ext/custom_ops/api/paddle_ext.h" in names


def test_a_session_needs_only_the_wheel_and_numpy(checkout, tmp_path):
    """The recipe of docs/sessions.md, in an empty environment with no compiler."""
    venv.create(tmp_path / "venv", symlinks=True)
    python, (wheel,) = tmp_path / "venv/bin/python", checkout.glob("dist/*.whl")
    pip = ["-m", "pip", "--python", python, "install", "--no-deps", "--no-compile"]
    process.finish(process.start(*pip, wheel, "numpy", env={"PYTHONPATH": ""}, cwd=tmp_path))
    code = """if True:
        import sys, numpy as np
        from paddle_ext.runtime import Session
        stored = np.load(sys.argv[1] + ".npz")
        (y,) = Session(sys.argv[1] + ".pext").run({"images": stored["x"]})
        np.testing.assert_allclose(y, stored["y"], atol=1e-5)
    """
    command = [python, "-c", code, process.ROOT / "tests/stored/exported"]
    subprocess.run(command, env={"PATH": "", "HOME": "/nonexistent"}, cwd=tmp_path, check=True)


def test_installing_without_a_compiler_says_so_once(checkout, tmp_path):
    env = {"PYTHONPATH": "", "PADDLE_EXT_CACHE_DIR": "", "CXX": "no-such-g++"}
    _, err = process.finish(process.start(*PIP, tmp_path, checkout, env=env), 1)
    assert err.count("the C++ compiler 'no-such-g++' was not found. Install g++") == 1
    assert "Traceback" not in err


def test_what_build_makes_asks_for_paddle(checkout):
    (wheel,) = importlib.metadata.distributions(path=list(map(str, checkout.glob("dist/*.whl"))))
    assert "paddlepaddle>=2.6.2" in wheel.requires
