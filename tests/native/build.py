"""Builds the checkers with the Paddle-free layers."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).resolve().parent
OPS = HERE.parents[1] / "custom_ops"


def build_checkers(folder, compiler, flags, emulates_avx512=True):
    """Returns a program for each check_*.cc, by name."""
    checkers = sorted(HERE.glob("check_*.cc"))
    sources = [path for layer in ("core", "cpu", "network") for path in (OPS / layer).rglob("*.cc")]
    command = [compiler, "-std=c++17", "-fopenmp", "-ffp-contract=off", "-Wno-psabi", *flags]
    if emulates_avx512:
        command.append(f'-DPADDLE_EXT_EMULATE_AVX512="{HERE / "emulated_avx512.h"}"')

    def compile_one(source):
        target = folder / f"{source.stem}.o"
        subprocess.run([*command, f"-I{OPS}", "-c", source, "-o", target], check=True)
        return target

    with ThreadPoolExecutor(2) as pool:
        objects = list(pool.map(compile_one, [*sources, *checkers]))
    for main in objects[len(sources) :]:
        subprocess.run(
            [*command, main, *objects[: len(sources)], "-o", main.with_suffix("")], check=True
        )
    return {checker.stem: folder / checker.stem for checker in checkers}


def run(*command):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr[:4000]
    return result.stdout
