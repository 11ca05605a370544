"""Optimises PaddleClas backbones, and compares them with Paddle's own kernels.

``python -m tests.models.survey`` prints a line for every backbone, which takes an hour or more.
"""

import inspect
import multiprocessing
import re
import sys
import tempfile
from pathlib import Path

import numpy as np
from paddleclas.ppcls.arch import backbone

from tests.inference.support import export, noise, optimised, plain_predictor, with_statistics
from tests.support import modes


def compare(name, folder):
    """Returns the largest difference relative to the largest output, and the report."""
    size = next(
        (int(n) for n in re.findall(r"\d+", name) if n in ("256", "336", "384", "448")), 224
    )
    x = noise(1, 3, size, size)
    model = with_statistics(
        getattr(backbone, name)(pretrained=False), noise(2, 3, size, size, seed=1)
    )
    source = export(model, Path(folder, "stock", "model"), [None, *x.shape[1:]])
    del model
    expected = modes.predict(plain_predictor(source), x)
    print("exported", end=" ", flush=True)
    target, report = optimised(source)
    pairs = zip(modes.predict(target, x), expected, strict=True)
    return max(np.abs(a - b).max() / np.abs(b).max() for a, b in pairs), report


def _print_comparison(name, folder):
    try:
        difference, report = compare(name, folder)
        print(
            f"{difference:.1e} in {report.regions} region(s), left {sorted({op for op, *_ in report.left})}",
            end="",
        )
    except Exception as error:
        print(f"failed: {error!r:.200}", end="")
    sys.stdout.flush()


def main():
    names = [
        name
        for name, item in vars(backbone).items()
        if inspect.isfunction(item) and "pretrained" in inspect.signature(item).parameters
    ]
    for name in sys.argv[1:] or names:
        print(name, end=" ", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            child = multiprocessing.get_context("fork").Process(
                target=_print_comparison, args=(name, folder)
            )
            child.start()
            child.join()
        print(f" (exit status {child.exitcode})" if child.exitcode else "")


if __name__ == "__main__":
    main()
