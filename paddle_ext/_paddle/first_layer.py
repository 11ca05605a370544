"""Puts off a feature's patches until a program has a model, so that other processes pay nothing."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import paddle


def before_it_is_made(prepare: Callable[[], None]) -> None:
    initialise = paddle.nn.Layer.__init__

    @functools.wraps(initialise)
    def prepare_then_initialise(*arguments: Any, **options: Any) -> None:
        paddle.nn.Layer.__init__ = initialise
        prepare()
        initialise(*arguments, **options)

    paddle.nn.Layer.__init__ = prepare_then_initialise
