"""Reads, makes and copies the configs of predictors."""

from __future__ import annotations

import codecs
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import paddle.inference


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
    return _made_cautious(config)


def _made_cautious(config: Any) -> Any:
    config.disable_mkldnn()
    # It runs even with IR optimisation off, and makes a parameter of a buffer that is written to.
    config.delete_pass("constant_folding_pass")
    return config


def like(given: Any, graph: Path, is_cautious: bool = False, threads: int | None = None) -> Any:
    """A program's own config for another model. A cautious one has no oneDNN and no folding."""
    config = paddle.inference.Config(given)
    if not given.model_from_memory():
        config.set_model(*_files_of(graph))
    elif graph.suffix == ".json":  # Paddle reads that from files only, and a config cannot go back
        config = default(graph, given.cpu_math_library_num_threads())
    else:
        program, parameters = map(_content, _files_of(graph))
        config.set_model_buffer(program, len(program), parameters, len(parameters))
    if hasattr(config, "use_optimized_model"):  # which Paddle would have saved from the source
        config.use_optimized_model(False)
    if threads:
        config.set_cpu_math_library_num_threads(threads)
    return _made_cautious(config) if is_cautious else config


def cpu_settings(config: Any) -> str | None:
    """All that Paddle shows of a config but its model and threads, as text.

    None if it is for another device, or for another engine than Paddle's own.
    """
    others = ("use_gpu", "use_xpu", "onnxruntime_enabled", "openvino_engine_enabled")
    if any(getattr(config, name, bool)() for name in others):
        return None
    bare = paddle.inference.Config(config)
    bare.set_model("", "")  # or the summary would quote a model that is in memory
    bare.set_cpu_math_library_num_threads(1)
    settings = f"{bare.summary()} {config.pass_builder().all_passes()}"
    return None if re.search(r"use_(custom_device|npu|ipu)\W+true", settings) else settings


def saves_its_model(settings: str) -> bool:
    return bool(re.search(r"save_optimized_model\W+true", settings))


def is_json(graph: bytes) -> bool:
    return graph.removeprefix(codecs.BOM_UTF8).lstrip()[:1] == b"{"


def is_readable_by_paddle(config: Any) -> bool:
    """It crashes on a .json graph in memory."""
    return not (config.model_from_memory() and is_json(_buffer(config.prog_file)))


def model_of(config: Any) -> tuple[bytes, bytes]:
    """The content of its graph file, and of its parameters' file. Raises OSError."""
    if config.model_from_memory():
        return _buffer(config.prog_file), _buffer(config.params_file)
    if not config.prog_file():
        raise FileNotFoundError("its config names no graph file")
    return _content(config.prog_file()), _content(config.params_file())


def _buffer(getter: Callable[[], str]) -> bytes:
    """Paddle returns a model's bytes as text. If they are not UTF-8, the error holds them."""
    try:
        return getter().encode()
    except UnicodeDecodeError as error:
        return error.object
