"""Compiles the simulator for the installed Paddle, without importing it."""

import hashlib
import importlib.util
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).resolve().parent

# In link order. "whole" and "split" are CANN's two library layouts.
LIBRARIES = {
    "common/libsimulator.so": ["machine"],
    "common/libnnopbase.so": ["nnopbase"],
    "plugin/libnpu.so": ["plugin", "stock_kernels"],
    "whole/libascendcl.so": ["runtime"],
    "whole/libopapi.so": ["convolution", "vision"],
    "split/libacl_rt.so": ["runtime"],
    "split/libopapi_nn.so": ["convolution"],
    "split/libopapi_cv.so": ["vision"],
    "tools/libprivate_format.so": ["private_format"],
}


def build(cache):
    """Returns the folder that holds LIBRARIES."""
    paddle = Path(importlib.util.find_spec("paddle").origin).parent
    digest = hashlib.sha256(str(paddle).encode() + (paddle / "version/__init__.py").read_bytes())
    for source in sorted(HERE.glob("*.[chp]*")):
        digest.update(source.read_bytes())
    folder = cache / digest.hexdigest()[:16]
    if not folder.exists():
        scratch = Path(tempfile.mkdtemp(dir=cache))
        _compile(paddle, scratch)
        scratch.rename(folder)
    return folder


def _compile(paddle, folder):
    def run(*arguments):
        subprocess.run(["g++", "-std=c++17", "-O1", "-fPIC", *arguments], cwd=folder, check=True)

    flags = ["-Wall", "-Wextra", "-Werror", "-Wno-unused-parameter"]
    flags += ["-DPADDLE_WITH_CUSTOM_KERNEL", "-DPADDLE_WITH_CUSTOM_DEVICE"]
    flags += [f"-isystem{paddle / path}" for path in ("include", "include/third_party")]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda source: run(*flags, "-c", source), HERE.glob("*.cc")))

    for library, objects in LIBRARIES.items():
        (folder / library).parent.mkdir(exist_ok=True)
        needs = [
            "-Wl,--as-needed",
            *(folder / "common").glob("*.so"),
            "-Wl,-rpath,$ORIGIN/../common",
        ]
        if {"private_format", "stock_kernels"} & set(objects):
            needs += [paddle / "base/libpaddle.so", f"-Wl,-rpath,{paddle / 'base'}"]
            needs.insert(-2, "-Wl,--no-as-needed")
        run(
            "-shared",
            f"-Wl,-soname,{Path(library).name}",
            *(f"{o}.o" for o in objects),
            *needs,
            "-o",
            library,
        )
