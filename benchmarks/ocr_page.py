"""One page through PaddleOCR, stock and optimised, and through RapidOCR on its two engines."""

from __future__ import annotations

import importlib.util
import shutil
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from paddle_ext._native.build import cache_dir

from . import harness, ocr_models
from .ocr_models import Models

Reader = Callable[[np.ndarray], list[str]]
_PAGES, _MOST_SECONDS = 4, 20


def _paddleocr(models: Models, precision: str | None = None, **settings: Any) -> Reader:
    # Its model hub would import torch, which only the other benchmarks have installed.
    find = importlib.util.find_spec
    with mock.patch("importlib.util.find_spec", lambda *a: None if a[0] == "torch" else find(*a)):
        from paddleocr import PaddleOCR

    import paddle_ext

    if precision:
        paddle_ext.optimize_predictors(precision=precision)
    reader = PaddleOCR(**models.options, **settings)
    return lambda page: reader.predict(page)[0]["rec_texts"]


def _rapidocr(models: Models, engine: str) -> Reader:
    from rapidocr import EngineType, RapidOCR

    if engine == "onnxruntime":
        import onnxruntime

        onnxruntime.disable_telemetry_events()
    # As in PaddleOCR here, no line is turned or dropped. Given these files, it downloads nothing.
    settings: dict[str, Any] = {"Global.use_cls": False, "Global.text_score": 0.0}
    settings |= {"Global.log_level": "error", "Rec.rec_keys_path": str(models.folder / "keys.txt")}
    for stage in ("Det", "Rec"):
        settings[f"{stage}.engine_type"] = EngineType(engine)
        settings[f"{stage}.model_path"] = str(models.folder / f"{stage.lower()}.onnx")
    reader = RapidOCR(params=settings)
    return lambda page: list(reader(page).txts)


_ENGINES: dict[str, Callable[[Models], Reader]] = {
    "PaddleOCR, oneDNN off": partial(_paddleocr, enable_mkldnn=False),
    "PaddleOCR, default": _paddleocr,
    **{
        f"`run`, {precision}{start}": partial(_paddleocr, precision=precision)
        for precision in ("float32", "int16")
        for start in (", first start", "")
    },
    "RapidOCR on onnxruntime": partial(_rapidocr, engine="onnxruntime"),
    "RapidOCR on OpenVINO": partial(_rapidocr, engine="openvino"),
}


def _read(engine: str, models: Models, page: np.ndarray) -> tuple[float, float, int, list[str]]:
    """The seconds to import and load, those of the best page, the peak bytes, and the text."""
    start = time.perf_counter()
    reader = _ENGINES[engine](models)
    ends = [time.perf_counter()]
    while len(ends) <= _PAGES and ends[-1] - ends[0] < _MOST_SECONDS:
        text = reader(page)
        ends.append(time.perf_counter())
    best = min(np.diff(ends))
    # RapidOCR loads its models during the first page.
    return ends[1] - start - best, best, harness.memory("VmHWM"), text


def _compare(title: str, prepare: Callable[[Path], Models]) -> None:
    lines, texts = [], []
    shutil.rmtree(cache_dir() / "models", ignore_errors=True)
    with tempfile.TemporaryDirectory() as folder:
        with harness.process() as pool:
            page = pool.submit(ocr_models.page).result()
            models = pool.submit(prepare, Path(folder)).result()
        for name in _ENGINES:
            with harness.process(2, as_users_run=True, PADDLE_PDX_CACHE_HOME=folder) as pool:
                try:
                    start, seconds, peak, text = pool.submit(_read, name, models, page).result()
                except (NotImplementedError, RuntimeError, ValueError):
                    if name != "PaddleOCR, default":
                        raise
                    lines.append([name, "fails", "", "", ""])
                    continue
            texts.append(text)
            same = f"{sum(a == b for a, b in zip(text, texts[0]))} of {len(text)}"
            lines.append([name, f"{seconds:.2f}", f"{start:.1f}", f"{peak >> 20}", same])
    header = ["engine", "seconds a page", "seconds to start", "peak MiB", "lines as stock's"]
    harness.table(f"{title}, on two threads", header, lines)


def speed() -> None:
    _compare("PP-OCRv4 mobile, pretrained", ocr_models.pretrained_v4)
    _compare("PP-OCRv6 medium, with random weights", ocr_models.untrained_v6)
