"""Reads, makes and copies the configs of predictors, and opens them."""

from __future__ import annotations

import codecs
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import paddle.inference
from paddle.base import core

from .modes import BUILDING_A_GRAPH, HAS_PIR


def _files_of(graph: Path) -> tuple[str, str]:
    parameters = graph.with_suffix(".pdiparams")
    return str(graph), str(parameters) if parameters.exists() and parameters.stat().st_size else ""


def _content(path: str) -> bytes:
    return Path(path).read_bytes() if path else b""


def default(graph: Path, threads: int = 1) -> Any:
    config = paddle.inference.Config(*_files_of(graph))
    config.disable_glog_info()
    config.set_cpu_math_library_num_threads(threads)
    return config


def plain(graph: Path, threads: int = 1) -> Any:
    """Runs each op as the model has it: oneDNN and the passes fail on some models, or err."""
    config = default(graph, threads)
    config.switch_ir_optim(False)
    config.disable_mkldnn()
    return without_folding(config)


def without_folding(config: Any) -> Any:
    """The pass runs even without IR optimisation, and keeps a buffer's writes for the next call."""
    config.delete_pass("constant_folding_pass")
    return config


def like(given: Any, graph: Path) -> Any:
    """A program's own config for another model."""
    config = paddle.inference.Config(given)
    if not given.model_from_memory():
        config.set_model(*_files_of(graph))
    elif graph.suffix == ".json":  # Paddle reads that from files only, and a config cannot go back
        config = switched(switches_of(given), graph, given.cpu_math_library_num_threads())
    else:
        program, parameters = map(_content, _files_of(graph))
        config.set_model_buffer(program, len(program), parameters, len(parameters))
    if hasattr(config, "use_optimized_model"):  # which Paddle would have saved from the source
        config.use_optimized_model(False)
    return config


def with_threads(given: Any, threads: int | None) -> Any:
    if threads is None:
        return given
    config = paddle.inference.Config(given)
    config.set_cpu_math_library_num_threads(threads)
    return config


def switches_of(config: Any) -> dict[str, bool]:
    """Those that Paddle shows, and that decide how a model runs. A config cannot be pickled."""
    switches = {"onednn": config.mkldnn_enabled(), "passes": config.ir_optim()}
    return {**switches, "pir": config.new_ir_enabled()} if HAS_PIR else switches


def switched(switches: Mapping[str, bool], graph: Path, threads: int = 1) -> Any:
    config = default(graph, threads)
    (config.enable_mkldnn if switches["onednn"] else config.disable_mkldnn)()
    config.switch_ir_optim(switches["passes"])
    if switches.get("pir"):
        config.enable_new_ir(True)
        config.enable_new_executor()
    return config


def _says(config: Any, setting: str) -> bool:
    """Some settings show only in the summary."""
    bare = paddle.inference.Config(config)
    bare.set_model("", "")  # or the summary would quote a model that is in memory
    return bool(re.search(rf"({setting})\W+true", bare.summary()))


def is_for_the_cpu(config: Any) -> bool:
    """And for Paddle's own engine."""
    others = ("use_gpu", "use_xpu", "onnxruntime_enabled", "openvino_engine_enabled")
    is_other = any(getattr(config, name, bool)() for name in others)
    return not is_other and not _says(config, "use_custom_device|use_npu|use_ipu")


def saves_its_model(config: Any) -> bool:
    """Or the shapes that it sees."""
    return _says(config, "save_optimized_model") or bool(config.shape_range_info_collected())


def name_of(config: Any) -> str:
    is_in_memory = config.model_from_memory()
    return "a model in memory" if is_in_memory else str(config.prog_file() or config.model_dir())


def open_predictor(config: Any) -> Any:
    """Paddle's own, even under ``optimize_predictors``."""
    if config.model_from_memory() and is_json(_buffer(config.prog_file)):
        raise ValueError("Paddle would crash on a .json graph in memory; give it as a file.")
    with BUILDING_A_GRAPH:
        return core.create_predictor(config)


def is_json(graph: bytes) -> bool:
    return graph.removeprefix(codecs.BOM_UTF8).lstrip()[:1] == b"{"


def buffers_of(config: Any) -> tuple[bytes, bytes]:
    """The graph and the parameters of a model in memory."""
    return _buffer(config.prog_file), _buffer(config.params_file)


def _buffer(getter: Callable[[], str]) -> bytes:
    """Paddle returns a model's bytes as text. If they are not UTF-8, the error holds them."""
    try:
        return getter().encode()
    except UnicodeDecodeError as error:
        return error.object
