"""PaddleOCR on a page, as it comes and with its predictors optimised. It needs paddleocr."""

from __future__ import annotations

import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from . import harness


def _read(
    folder: Path, precision: str | None, settings: dict[str, Any]
) -> tuple[float, float, list[str]]:
    """The seconds to load and to read, and the text."""
    import skimage.data
    from paddleocr import PaddleOCR

    import paddle_ext
    from tests.models.pipeline import options_in

    if precision:
        paddle_ext.optimize_predictors(precision=precision)
    options, start = options_in(folder), time.perf_counter()
    reader = PaddleOCR(**options, **settings)
    loading = time.perf_counter() - start
    page = np.tile(skimage.data.page()[..., None], (5, 2, 3))
    seconds = harness.best_time(lambda: reader.predict(page), 3)
    return loading, seconds, reader.predict(page)[0]["rec_texts"]


def speed() -> None:
    engines: dict[str, tuple[str | None, dict[str, Any]]] = {
        "stock, oneDNN off": (None, {"enable_mkldnn": False}),
        "stock, default": (None, {}),
        **{
            f"{precision}{again}": (precision, {})
            for precision in ("float32", "int16")
            for again in ("", ", next start")
        },
    }
    lines, texts = [], []
    with tempfile.TemporaryDirectory() as folder:
        for name, engine in engines.items():
            with harness.process(2, as_users_run=True, PADDLE_PDX_CACHE_HOME=folder) as pool:
                try:
                    loading, seconds, text = pool.submit(_read, Path(folder), *engine).result()
                except (NotImplementedError, RuntimeError, ValueError):
                    lines.append([name, "", "fails", ""])
                    continue
            texts.append(text)
            same = sum(a == b for a, b in zip(text, texts[0]))
            lines.append([name, f"{loading:.2f}", f"{seconds:.2f}", f"{same} of {len(texts[0])}"])
    harness.table(
        "PaddleOCR with PP-OCRv4, on two threads",
        ["engine", "seconds to load", "seconds a page", "lines as stock's"],
        lines,
    )
