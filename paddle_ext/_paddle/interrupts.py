"""Has Ctrl-C leave Paddle's native code as a ``KeyboardInterrupt``.

An interrupted op can only fail with one of Paddle's errors. Python acts on a signal at its next
call or loop, and by then that error has passed the caller's ``except KeyboardInterrupt``.
"""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from typing import Any

import paddle
from paddle.base import core

_thread = threading.local()


def _let_signals_in() -> None:
    """Python handles pending signals on entering any function, even an empty one."""


def delivering_ctrl_c(run: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps a function that runs ops. It differs only when they fail."""

    @functools.wraps(run)
    def run_delivering_ctrl_c(*arguments: Any, **options: Any) -> Any:
        try:
            return run(*arguments, **options)
        except Exception:
            try:
                _let_signals_in()
                if interrupt := vars(_thread).pop("interrupt", None):
                    raise interrupt
            except KeyboardInterrupt as error:
                raise error from None
            raise

    return run_delivering_ctrl_c


@contextlib.contextmanager
def keeping_ctrl_c() -> Iterator[None]:
    """For Python code that autograd calls, whose every exception becomes an ``OSError``."""
    try:
        yield
    except KeyboardInterrupt as interrupt:
        _thread.interrupt = interrupt
        raise


@functools.cache
def deliver_ctrl_c_from_graphs() -> None:
    """Patches each way to run a graph: the executor, the predictor, autograd and ``to_static``."""
    for owner, name in (
        (paddle.base.executor._StandaloneExecutor, "run"),
        (core.PaddleInferPredictor, "run"),
        (core.eager, "run_backward"),
        (core.eager, "run_partial_grad"),
        (paddle._C_ops, "run_program"),
        (paddle._legacy_C_ops, "run_program"),
        (paddle._legacy_C_ops, "pir_run_program"),
    ):
        if hasattr(owner, name):  # the last three vary between versions
            setattr(owner, name, delivering_ctrl_c(getattr(owner, name)))
