"""``python -m paddle_ext optimize SOURCE TARGET``."""

from __future__ import annotations

import sys

from .._native.build import BuildError
from . import checking
from .saved import drafting


def main(source: str, target: str) -> int:
    try:
        with drafting(source, target) as draft:
            print(draft.report)
            outcome = checking.largest_difference(draft)
            if outcome is None:
                print("outputs NOT checked: the source runs on none of the made-up inputs")
            elif outcome[0] <= checking.TOLERANCE:
                print(
                    f"outputs agree within {outcome[0]:.1e} of the largest, on inputs {outcome[1]}"
                )
            else:
                raise ValueError(
                    f"optimize: the outputs differ by {outcome[0]:.1e} of the largest, on inputs "
                    f"{outcome[1]}, so nothing was written. If the model ranks near ties, call "
                    "paddle_ext.optimize_saved and compare on real inputs."
                )
    except (BuildError, OSError, ValueError) as error:
        print(error, file=sys.stderr)
        return 1
    print(f"wrote {target}; call paddle_ext.load_ops() before loading it")
    return 0
