"""Builds check_kernels.cc with the Paddle-free layers."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).resolve().parent
OPS = HERE.parents[1] / "custom_ops"


def build_checker(folder, compiler, flags, wide=True):
    sources = [HERE / "check_kernels.cc", *OPS.glob("core/*.cc"), *OPS.glob("cpu/**/*.cc")]
    if wide:
        flags = [*flags, f'-DPADDLE_EXT_EMULATE_AVX512="{HERE / "emulated_avx512.h"}"']
    command = [compiler, "-std=c++17", "-fopenmp", "-ffp-contract=off", "-Wno-psabi", *flags]

    def compile_one(source):
        target = folder / f"{source.stem}.o"
        subprocess.run([*command, f"-I{OPS}", "-c", source, "-o", target], check=True)
        return target

    with ThreadPoolExecutor(2) as pool:
        objects = list(pool.map(compile_one, sources))
    subprocess.run([*command, *objects, "-o", folder / "check"], check=True)
    return folder / "check"
