"""Builds the engine as setup.py does, but with other flags, and links the checkers against it."""

import os
import subprocess
from pathlib import Path
from unittest import mock

from paddle_ext._native import build, engine

HERE = Path(__file__).resolve().parent
OPS = engine.SOURCES
STORED_FILE = HERE.parent / "stored/exported.pext"
EMULATING_AVX512 = f'-DPADDLE_EXT_EMULATE_AVX512="{HERE / "emulated_avx512.h"}"'


class Toolchain:
    """The engine stays in the cache, so each set of flags compiles the kernels once."""

    def __init__(self, folder, flags=(), prefix=""):
        self.folder, self.prefix = folder, prefix
        self.flags = [*flags, "-UNDEBUG", "-Wno-psabi"] if flags else []
        # The cache's key leaves the compiler out.
        env = {"CXX": f"{prefix}g++", "PADDLE_EXT_CACHE_DIR": str(build.cache_dir() / prefix)}
        with mock.patch.dict(os.environ, env):
            self.engine = engine.compiled(self.flags)

    def checker(self, name):
        """The program that a source in this folder makes."""
        program = self.folder / Path(name).stem
        if name.endswith(".c"):
            compiler = [f"{self.prefix}gcc", "-std=gnu99", "-Wall", "-Werror", f"-I{OPS / 'api'}"]
        else:
            compiler = [f"{self.prefix}g++", "-std=c++17", "-ffp-contract=off", f"-I{OPS}"]
        linking = [self.engine, f"-Wl,-rpath,{self.engine.parent}", "-lm", "-pthread"]
        flags = [flag for flag in self.flags if flag not in ("-Wall", "-Wextra")]
        run(*compiler, *flags, HERE / name, *linking, "-o", program)
        return program


def run(*command):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr[:4000]
    return result.stdout
