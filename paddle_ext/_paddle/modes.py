"""Dygraph, the two static IRs, and ``to_static`` between them."""

from __future__ import annotations

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import paddle
from paddle.base import core, framework
from paddle.framework import in_pir_mode

Function = TypeVar("Function", bound=Callable[..., Any])

HAS_PIR = not paddle.__version__.startswith("2.")

in_dygraph: Callable[[], bool] = paddle.in_dynamic_mode

# Paddle has one default program, and one choice of IR, for the whole process.
BUILDING_A_GRAPH = threading.RLock()
# A child that was forked meanwhile would stay in that mode, and find the lock taken.
os.register_at_fork(
    before=BUILDING_A_GRAPH.acquire,
    after_in_parent=BUILDING_A_GRAPH.release,
    after_in_child=BUILDING_A_GRAPH.release,
)


@contextlib.contextmanager
def static_mode(pir: bool) -> Iterator[None]:
    # Paddle's IR guards can leave dygraph only on the thread that imported it.
    with BUILDING_A_GRAPH, framework._dygraph_guard(None), contextlib.ExitStack() as stack:
        if pir or HAS_PIR:
            stack.enter_context(
                paddle.pir_utils.IrGuard() if pir else paddle.pir_utils.OldIrGuard()
            )
        yield


def in_legacy_graph() -> bool:
    return not in_dygraph() and not in_pir_mode()


def in_to_static() -> bool:
    return bool(paddle.base.dygraph.base.in_to_static_mode())


def is_pir_program(program: Any) -> bool:
    return isinstance(program, paddle.pir.Program)


def is_program(program: Any) -> bool:
    return is_pir_program(program) or isinstance(program, framework.Program)


def is_loaded_layer(layer: Any) -> bool:
    """Whether it came from ``paddle.jit.load``. Only the legacy IR's class for that is public."""
    return type(layer).__name__ in ("TranslatedLayer", "PirTranslatedLayer")


def amp_is_on() -> bool:
    if in_legacy_graph():
        return False
    return (
        bool(core._get_amp_attrs()._amp_level != core.AmpLevel.O0)
        if hasattr(core, "_get_amp_attrs")
        else bool(framework._dygraph_tracer()._amp_level != core.AmpLevel.O0)
    )


def runs_in_every_mode(function: Function) -> Function:
    """Has ``to_static`` call ``function`` as one step, not convert or trace its Python."""
    if marker := getattr(paddle.jit, "marker", None):
        marker.unified(function)
        return function

    from paddle.jit.sot.utils import no_eval_frame, paddle_api_config

    if not HAS_PIR:  # Paddle 2.6 aborts on a custom op in a SOT graph, so run it between two
        function = functools.wraps(function)(no_eval_frame(function))  # type: ignore[assignment]
        paddle_api_config.add_break_graph_apis([function])
    paddle_api_config.paddle_api_list.append(function)
    paddle.jit.not_to_static(function)
    return function
