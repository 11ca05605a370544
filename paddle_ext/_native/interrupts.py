"""Connects ``custom_ops/ops/paddle/interrupt.cc``, through which Ctrl-C stops a long op."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal` wraps getsignal in Python
import ctypes
import signal


def connect(library: ctypes.CDLL) -> None:
    library.paddle_ext_notice_ctrl_c(
        ctypes.py_object(_signal.getsignal), ctypes.py_object(signal.default_int_handler)
    )
