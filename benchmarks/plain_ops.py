"""Ops with no arithmetic to speak of, each alone in a model: none may be slower than stock."""

from __future__ import annotations

import inspect
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from . import harness

SHAPE = (2, 80, 6625)  # a text recogniser's scores


def _cases(paddle: Any) -> dict[str, Callable[..., Any]]:
    """``x`` holds floats of SHAPE, and each of ``rows`` three indices into it."""
    return {
        "(x > 0).astype(float32) * x": lambda x: (x > 0).astype("float32") * x,
        "where(x > 0, x, -x)": lambda x: paddle.where(x > 0, x, -x),
        "x == x[:, :1]": lambda x: x == x[:, :1],
        "logical_and": lambda x: paddle.logical_and(x > 0, x < 1),
        "astype(int64) + 1": lambda x: x.astype("int64") + 1,
        "astype(int32) // 3": lambda x: x.astype("int32") // 3,
        "any(2)": lambda x: (x > 3).any(2),
        "sum(1) of integers": lambda x: x.astype("int64").sum(1),
        "cumsum(1)": lambda x: x.cumsum(1),
        "cumsum(2)": lambda x: x.cumsum(2),
        "argmax(1)": lambda x: x.argmax(1),
        "argmax(2)": lambda x: x.argmax(2),
        "topk(5)": lambda x: x.topk(5),
        "topk(1000)": lambda x: x.topk(1000),
        "gather_nd": lambda x, rows: paddle.gather_nd(x, rows),
        "index_select(2)": lambda x, rows: paddle.index_select(x, rows[:3000, 2], 2),
        "flip(2)": lambda x: x.flip(2),
        "repeat_interleave(2, 2)": lambda x: x.repeat_interleave(2, 2),
        "roll(7, 2)": lambda x: x.roll(7, 2),
        "tril": lambda x: paddle.tril(x),
        "tile": lambda x: x.tile([1, 2, 1]),
        "transpose": lambda x: x.transpose([0, 2, 1]),
        "one_hot": lambda rows: paddle.nn.functional.one_hot(rows[:20000, 1], 80),
    }


def _names() -> list[str]:
    return list(_cases(None))


def _predictor(name: str, is_ours: bool, has_onednn: bool = True) -> Callable[[], object]:
    import paddle
    import paddle.inference

    import paddle_ext

    rng = np.random.default_rng(0)
    given = {
        "x": rng.standard_normal(SHAPE, "float32"),
        "rows": rng.integers(SHAPE, size=(10**5, 3)),
    }
    paddle.enable_static()
    with tempfile.TemporaryDirectory() as top, paddle.static.program_guard(paddle.static.Program()):
        keys = inspect.signature(case := _cases(paddle)[name]).parameters
        inputs = [paddle.static.data(key, given[key].shape, given[key].dtype) for key in keys]
        outputs = paddle.utils.flatten(case(*inputs))
        folder = Path(top, "stock")
        paddle.static.save_inference_model(f"{folder}/m", inputs, outputs, paddle.static.Executor())
        if is_ours:
            report = paddle_ext.optimize_saved(folder, folder := Path(top, "ours"))
            assert not report.left, report
        weights = folder / "m.pdiparams"
        config = paddle.inference.Config(f"{folder}/m.json", str(weights) * weights.exists())
        if not has_onednn:
            config.disable_mkldnn()
        predictor = paddle.inference.create_predictor(config)

    def run() -> None:
        for key in predictor.get_input_names():
            predictor.get_input_handle(key).copy_from_cpu(given[key])
        predictor.run()

    return run


def speed() -> None:
    stock = {
        "stock": partial(_predictor, is_ours=False),
        "stock, oneDNN off": partial(_predictor, is_ours=False, has_onednn=False),
    }
    rows = harness.compare({"ours": partial(_predictor, is_ours=True)}, stock, _names())
    ratios = [min(row[name] for name in stock) / row["ours"] for row in rows]
    harness.table(
        f"Plain ops on {list(SHAPE)}, with feeding (µs): {harness.summary(ratios)}",
        ["op", "ours", *stock, "the faster stock / ours"],
        [
            [name, *map(harness.micros, row.values()), f"{ratio:.2f}"]
            for name, row, ratio in zip(_names(), rows, ratios)
        ],
    )
