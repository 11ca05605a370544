"""A script that calls ``cpp_extension.load`` with the JSON arguments on its standard input."""

import importlib
import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any


def run_setup_script(path: str, verbose: bool = False) -> None:
    """Replaces Paddle's runner, which pastes paths into a shell command without quoting them."""
    script = Path(path)
    output = str(script.with_name(script.name.removesuffix("_setup.py")))
    source = script.read_text().replace(f"r'{output}'", repr(output))
    os.chdir(script.parent)
    sys.argv = [path, "build"]
    exec(compile(source, path, "exec"), {"__name__": "__main__"})


def compile_in_parallel() -> None:
    """Paddle 2.6 leaves compiling to distutils, which takes one file at a time."""
    compiler = importlib.import_module("distutils.ccompiler").CCompiler
    serial = compiler.compile

    def parallel(self: Any, sources: list[str], *arguments: Any, **options: Any) -> list[str]:
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            objects = pool.map(lambda one: serial(self, [one], *arguments, **options), sources)
            return [path for (path,) in objects]

    compiler.compile = parallel


def main() -> None:
    from paddle.utils.cpp_extension import cpp_extension

    compile_in_parallel()
    cpp_extension._jit_compile = run_setup_script
    cpp_extension.load(**json.load(sys.stdin))


if __name__ == "__main__":
    sys.path.remove(str(Path(__file__).resolve().parent))  # our modules must not shadow others
    main()
