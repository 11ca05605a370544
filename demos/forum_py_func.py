"""The py_func failures from Paddle's forum, provoked for real, and then the same program mended."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np
import paddle

import paddle_ext as pe

HAS_PIR = int(paddle.__version__.split(".")[0]) >= 3


def overlaps(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """IoU of boxes whose corners are inclusive pixels."""
    area_a, area_b = ((s[:, 2] - s[:, 0] + 1) * (s[:, 3] - s[:, 1] + 1) for s in (a, b))
    sides = np.minimum(a[:, None, 2:], b[:, 2:]) - np.maximum(a[:, None, :2], b[:, :2]) + 1
    shared = sides.clip(0).prod(-1)
    return shared / (area_a[:, None] + area_b - shared)


def attempt(title: str, build: Callable[[Any, Any], Any], legacy_ir: bool = False) -> bool:
    """Builds and runs the thread's program around `build`, and prints what happened."""
    print(f"\n{title}")
    # The thread feeds float64 to float32 inputs. PIR lets that through; the legacy IR now refuses.
    dtype = "float64" if HAS_PIR and not legacy_ir else "float32"
    feed = {"roi": np.ones([3, 4], dtype), "gt": np.ones([2, 4], dtype)}
    ir = paddle.pir_utils.OldIrGuard() if legacy_ir and HAS_PIR else contextlib.nullcontext()
    with ir, paddle.static.program_guard(paddle.static.Program(), paddle.static.Program()):
        try:
            out = build(paddle.static.data("roi", [3, 4]), paddle.static.data("gt", [2, 4]))
            (result,) = paddle.static.Executor().run(feed=feed, fetch_list=[out])
        except Exception as error:
            lines = [line.strip() for line in str(error).splitlines() if line.strip()]
            cause = next((line for line in lines if "TypeError" in line), lines[0])
            print(f"  fails: {type(error).__name__}: {cause[:150]}")
            return False
    print(f"  gives {result.dtype} {result.tolist()}")
    return True


def declared() -> Any:
    block = paddle.static.default_main_program().current_block()
    return block.create_var(name="overlap", dtype="float32", shape=[3, 2])


def converts_by_hand(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return overlaps(np.array(a), np.array(b))


def main() -> None:
    paddle.enable_static()
    stock, spec = paddle.static.py_func, paddle.static.InputSpec([3, 2], "float32")
    print(f"Paddle {paddle.__version__}")

    if attempt(
        "1. Stock py_func, an annotated function",
        lambda *x: stock(converts_by_hand, x, declared()),
        True,
    ):
        print("  This failure no longer occurs: it came from inspect.getargspec in Paddle 1.4.")
    attempt(
        "2. Stock py_func, NumPy arithmetic on the inputs",
        lambda *x: stock(overlaps, x, declared()),
        True,
    )
    if HAS_PIR:
        attempt(
            "3. Stock py_func on Paddle 3's default IR",
            lambda *x: stock(converts_by_hand, x, paddle.empty([3, 2])),
        )

    mended = [
        attempt(
            "paddle_ext.py_func, only the import changed",
            lambda *x: pe.py_func(overlaps, x, declared()),
            True,
        ),
        attempt("paddle_ext.py_func on the default IR", lambda *x: pe.py_func(overlaps, x, spec)),
        attempt(
            "paddle_ext.bbox_iou, no callback at all", lambda *x: pe.bbox_iou(*x, pixel_offset=True)
        ),
    ]
    raise SystemExit(not all(mended))


if __name__ == "__main__":
    main()
