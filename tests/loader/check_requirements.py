"""Which Paddle pip installs with us, in an empty environment and with its isolated build.

pip is slow, so pytest runs this only when it is named.
"""

import importlib.metadata
import os
import shutil
import venv
import zipfile

import pytest

from paddle_ext._native.build import cache_dir
from tests.support import process


def write_wheel(folder, name, files):
    info = f"{name}-3.0.0.dist-info"
    with zipfile.ZipFile(folder / f"{name}-3.0.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 3.0.0\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{info}/RECORD", "")
        for path, text in files.items():
            wheel.writestr(path, text)


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    """Stand-ins for what we depend on, and the real setuptools, so that pip needs no index."""
    folder = tmp_path_factory.mktemp("wheels")
    for name in ("paddlepaddle", "paddlepaddle_gpu"):
        write_wheel(folder, name, {"paddle/build.txt": name})
    for name in ("numpy", "ninja"):
        write_wheel(folder, name, {})
    setuptools = importlib.metadata.distribution("setuptools")
    with zipfile.ZipFile(
        folder / f"setuptools-{setuptools.version}-py3-none-any.whl", "w"
    ) as wheel:
        for file in setuptools.files:
            if file.suffix != ".pyc":
                wheel.writestr(str(file), file.read_binary())
    return folder


@pytest.fixture
def pip(wheels, tmp_path):
    """Runs pip for a new environment, in a copy of the project."""
    project = tmp_path / "project"
    for name in ("paddle_ext", "custom_ops"):
        shutil.copytree(process.ROOT / name, project / name)
    for name in ("setup.py", "pyproject.toml", "MANIFEST.in", "README.md"):
        shutil.copy(process.ROOT / name, project)
    venv.create(tmp_path / "venv", symlinks=True)
    offline = {"PIP_NO_INDEX": 1, "PIP_FIND_LINKS": wheels, "PIP_CONFIG_FILE": os.devnull}
    offline["PADDLE_EXT_CACHE_DIR"] = cache_dir()  # which holds the engine already

    def run(*arguments):
        command = ["-m", "pip", "--python", tmp_path / "venv/bin/python", *arguments]
        process.finish(process.start(*command, cwd=project, env={**offline, "PYTHONPATH": ""}))

    return run


@pytest.mark.parametrize(
    ("commands", "expected"),
    [
        ([["."]], "paddlepaddle"),
        ([["paddlepaddle-gpu"], ["."]], "paddlepaddle_gpu"),
        ([["paddlepaddle-gpu", "--editable", "."]], "paddlepaddle_gpu"),
    ],
    ids=["alone", "beside", "together"],
)
def test_pip_installs_paddle_only_where_there_is_none(pip, commands, expected, tmp_path):
    for arguments in commands:
        pip("install", "--no-compile", *arguments)
    (site,) = tmp_path.glob("venv/lib/*/site-packages")
    assert (site / "paddle/build.txt").read_text() == expected
    names = {package.name for package in importlib.metadata.distributions(path=[str(site)])}
    assert names == {"paddle_ext", expected, "numpy", "setuptools", "ninja"}


def test_a_wheel_for_others_asks_for_paddle(pip, tmp_path):
    pip("install", "paddlepaddle-gpu")
    pip("wheel", "--no-deps", "--wheel-dir", tmp_path, ".")
    (wheel,) = importlib.metadata.distributions(path=list(map(str, tmp_path.glob("*.whl"))))
    assert "paddlepaddle>=2.6.2" in wheel.requires
