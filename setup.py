"""The wheel holds the engine, compiled, and the ops as source, to be compiled on first use.

The engine suits every Python and every Paddle. An op is tied to one build of Paddle, and pip's
isolated build cannot see the user's.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from setuptools import Distribution, find_namespace_packages, find_packages, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_py import build_py

sys.path.insert(0, str(Path(__file__).resolve().parent))

from paddle_ext._native import build, engine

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


def is_of_the_engine(package: str) -> bool:
    return not engine.FOLDERS.keys().isdisjoint(package.split(".")[1:2])


class BuildWithEngine(build_py):
    def run(self) -> None:
        # An earlier build may have left sources that are gone, which first use would compile.
        shutil.rmtree(Path(self.build_lib, "paddle_ext"), ignore_errors=True)
        super().run()
        if self.editable_mode:  # a checkout compiles its engine on first use, and after each edit
            return
        scratch = self.get_finalized_command("build").build_temp
        os.environ["PADDLE_EXT_CACHE_DIR"] = os.environ.get("PADDLE_EXT_CACHE_DIR") or scratch
        folder = Path(self.build_lib, "paddle_ext", engine.PREBUILT.parent.name)
        folder.mkdir(exist_ok=True)
        try:
            shutil.copy(engine.compiled(), folder)
        except build.BuildError as error:
            raise SystemExit(error) from None


class NativeDistribution(Distribution):
    def has_ext_modules(self) -> bool:
        return True


class WheelForAnyPython(bdist_wheel):
    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


cpp_folders = ["custom_ops", *(f"custom_ops.{p}" for p in find_namespace_packages("custom_ops"))]
paddle = [] if installs_beside_paddle() else ["paddlepaddle>=2.6.2"]

setup(
    install_requires=[*paddle, "numpy", "setuptools", "ninja"],
    packages=[*find_packages(include=["paddle_ext*"]), *(f"paddle_ext.{p}" for p in cpp_folders)],
    package_dir={"paddle_ext": "paddle_ext", "paddle_ext.custom_ops": "custom_ops"},
    include_package_data=False,
    package_data={
        "": ["*.h", "py.typed"],
        **{f"paddle_ext.{p}": ["*.cc"] for p in cpp_folders if not is_of_the_engine(p)},
    },
    distclass=NativeDistribution,
    cmdclass={"build_py": BuildWithEngine, "bdist_wheel": WheelForAnyPython},
)
