"""Builds the package's ops, for the Paddle that is installed, and registers them."""

from __future__ import annotations

import ctypes
import importlib
import os
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .. import _paddle
from .._paddle import patches, predictor_hooks
from .._paddle.interrupts import deliver_ctrl_c_from_graphs
from .._paddle.setup_scripts import let_extensions_take_arguments_of_load
from . import build, engine, interrupts
from .settings import loaded_engine

# They hold no hot loop, and optimising them fully would double the wait for the first use.
_CFLAGS = ("-O1", *engine.CFLAGS)
_LDFLAGS = ("-pthread", "-ldl")
_FOLDERS = {
    "ops": build.Folder(precompiled_header="ops/paddle/headers.h"),
    "npu": build.Folder(),
}

_lock = threading.RLock()
_loaded: ctypes.CDLL | None = None
_listeners: list[Callable[[ctypes.CDLL], None]] = []


def _renew_lock() -> None:
    """A fork may find it held by a thread that it does not have."""
    global _lock
    _lock = threading.RLock()


os.register_at_fork(after_in_child=_renew_lock)


def extension_args() -> dict[str, Any]:
    """Arguments that build the raw ops, for ``cpp_extension.load`` and for ``CppExtension``."""
    let_extensions_take_arguments_of_load()
    loaded_engine()
    # Left to itself, Paddle 2.6 would compile C++14.
    standard = [flag for flag in _paddle.extension_flags()[0] if flag.startswith("-std=")]
    sources = build.read_sources(engine.SOURCES, _FOLDERS, build.SOURCE_SUFFIXES)
    folder = engine.library_path().parent
    # The first path serves a package that is installed beside us, in any environment.
    search = ["-Xlinker", "-rpath=$ORIGIN/../paddle_ext/lib", "-Xlinker", f"-rpath={folder}"]
    return {
        "sources": [str(engine.SOURCES / path) for path in sources],
        "extra_include_paths": [str(engine.SOURCES)],
        "extra_cxx_cflags": [*standard, *_CFLAGS],
        "extra_ldflags": [f"-L{folder}", "-lpaddle_ext", *search, *_LDFLAGS],
    }


def paddle_host(*libraries: Path) -> build.Host:
    """A library that was built for another Paddle would load, and then crash."""

    def flags() -> tuple[list[str], list[str]]:
        cflags, ldflags = _paddle.extension_flags()
        return cflags, [*map(str, libraries), *ldflags]

    return build.Host(f"{_paddle.paddle_build()} {sys.implementation.cache_tag}", flags)


def on_load(listener: Callable[[ctypes.CDLL], None]) -> None:
    """A decorator for the function with which a feature completes the library, once that loads."""
    _listeners.append(listener)


def load_ops() -> None:
    """Builds the ops if needed, then registers them. Call it before loading a saved model."""
    library()
    # A saved model may hold any of our ops.
    patches.refuse_second_derivatives_in_pir()
    deliver_ctrl_c_from_graphs()
    predictor_hooks.after_shrinking(_release_scratch)


def _release_scratch() -> None:
    library().paddle_ext_release_scratch()


def is_loaded() -> bool:
    return _loaded is not None


def library() -> ctypes.CDLL:
    global _loaded
    if _loaded is None:
        # Every feature must have called on_load, even if an unpickled layer is the first one here.
        importlib.import_module("paddle_ext._api")
        with _lock:
            if _loaded is None:
                _loaded = _open(_compiled())
    return _loaded


def _compiled() -> Path:
    sources = {
        **build.read_sources(engine.SOURCES, engine.FOLDERS, build.HEADER_SUFFIXES),
        **build.read_sources(engine.SOURCES, _FOLDERS),
    }
    loaded_engine()
    host = paddle_host(engine.library_path())
    return build.build("paddle_ext_ops", sources, _CFLAGS, _LDFLAGS, _FOLDERS, host)


def _open(path: Path) -> ctypes.CDLL:
    _paddle.register_ops(path)
    opened = ctypes.CDLL(str(path))
    opened.paddle_ext_take_shape_error.restype = ctypes.c_char_p
    opened.paddle_ext_take_step_log.restype = ctypes.c_char_p
    opened.paddle_ext_has_cann.restype = ctypes.c_bool
    interrupts.connect(opened)
    for listener in _listeners:
        listener(opened)
    _paddle.refresh_legacy_op_table()
    return opened


def has_cann() -> bool:
    return bool(library().paddle_ext_has_cann())
