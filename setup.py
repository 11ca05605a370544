"""The wheel is pure Python and carries the C++ as source, to be compiled on first use.

A compiled op is tied to one Paddle build, and pip's isolated build cannot see the user's.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from setuptools import find_namespace_packages, find_packages, setup

LIST_PACKAGES = (
    "import importlib.metadata as m; print(*(d.metadata['Name'] for d in m.distributions()))"
)


def installs_beside_paddle() -> bool:
    """Whether pip is installing us where a build of Paddle is, or is coming in the same command.

    Every build unpacks into the same folder, so asking for the CPU's would overwrite another.
    A build is not told what it is for: only its parent's command line tells `install` from `wheel`.
    """
    file = Path(f"/proc/{os.getppid()}/cmdline")
    words = os.fsdecode(file.read_bytes()).split("\0") if file.exists() else []
    if next((word for word in words if word in ("install", "wheel", "build")), None) != "install":
        return False
    # pip hides the installed packages behind a new environment, or variables that -E ignores.
    path = os.pathsep.join(p for p in os.get_exec_path() if "pip-build-env" not in p)
    python = shutil.which(words[0], path=path) if "python" in Path(words[0]).name else None
    installed = subprocess.check_output(
        [python or sys.executable, "-E", "-c", LIST_PACKAGES], text=True
    )
    names = [*installed.split(), *(os.path.basename(word) for word in words)]
    return any(name.lower().startswith("paddlepaddle") for name in names)


cpp_folders = ["custom_ops", *(f"custom_ops.{p}" for p in find_namespace_packages("custom_ops"))]
paddle = [] if installs_beside_paddle() else ["paddlepaddle>=2.6.2"]

setup(
    install_requires=[*paddle, "numpy", "setuptools", "ninja"],
    packages=[*find_packages(include=["paddle_ext*"]), *(f"paddle_ext.{p}" for p in cpp_folders)],
    package_dir={"paddle_ext": "paddle_ext", "paddle_ext.custom_ops": "custom_ops"},
    package_data={"": ["*.cc", "*.h", "py.typed"]},
)
