"""Lets a feature take over the ops that some layers call.

A model may reach an op through a layer, a function, a method or an operator, under any name. All of
those end in a few tables of Paddle's, so the tables are patched. An op is diverted only on a thread
that is inside a call of a chosen layer. Every other call goes straight on to Paddle.
"""

from __future__ import annotations

import contextlib
import functools
import sys
import threading
import types
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import paddle
from paddle.base import core
from paddle.jit.sot import psdb
from paddle.jit.sot.utils import paddle_api_config

from .tensors import EagerTensor

# It gets Paddle's own function, and then the call's arguments. None leaves the call to Paddle.
Handler = Callable[..., Any]

_set_eval_frame = core.set_eval_frame


class _Thread(threading.local):
    is_diverting = False


_thread = _Thread()


@contextlib.contextmanager
def diverting(is_on: bool = True) -> Iterator[None]:
    before, _thread.is_diverting = _thread.is_diverting, is_on
    try:
        yield
    finally:
        _thread.is_diverting = before


def hide_from_sot(file: str) -> None:
    """SOT, the default ``to_static``, would trace any function of the file that a model calls."""
    core.eval_frame_skip_file_prefix((file,))


def divert_in_layers(is_chosen: Callable[..., bool], handlers: Mapping[str, Handler]) -> None:
    """``is_chosen`` gets a layer and the arguments of its call.

    A handler is named as in ``_C_ops``, or as a method of a tensor: ``Tensor.__add__``.

    ``convolution`` is the step that most convolutions share, which still has their bias. It is the
    only one that is also diverted while a graph is built.
    """
    hide_from_sot(__file__)
    for name, handler in handlers.items():
        owner, name = _place_of(name)
        if stock := getattr(owner, name, None):  # versions differ in the ops that they have
            setattr(owner, name, diverted := _diverted(stock, handler, name == "_conv_nd"))
            _replace_imports(name, stock, diverted)
    call = paddle.nn.Layer.__call__

    @paddle.jit.not_to_static
    @functools.wraps(call)
    def call_diverting(layer: Any, *arguments: Any, **options: Any) -> Any:
        if psdb.in_sot() or _thread.is_diverting or not is_chosen(layer, (arguments, options)):
            return call(layer, *arguments, **options)
        with diverting():
            return call(layer, *arguments, **options)

    # Or SOT would take it for a function that leads to no graph, and stop looking inside.
    core.sot_setup_codes_with_graph((call_diverting.__code__,))
    paddle.nn.Layer.__call__ = call_diverting


def _place_of(name: str) -> tuple[Any, str]:
    if name == "convolution":
        return paddle.nn.functional.conv, "_conv_nd"
    owner, _, name = name.rpartition(".")
    return {"": paddle._C_ops, "Tensor": EagerTensor, "legacy": paddle._legacy_C_ops}[owner], name


def _replace_imports(name: str, stock: Any, diverted: Any) -> None:
    """From Paddle 3.2, functions such as ``paddle.tensor.matmul`` are the table's own entries."""
    if any(stock is api for api in paddle_api_config.paddle_api_list):
        paddle_api_config.paddle_api_list.append(diverted)
    for module in list(sys.modules.values()):
        if type(module) is types.ModuleType and vars(module).get(name) is stock:
            setattr(module, name, diverted)


def _diverted(stock: Callable[..., Any], handler: Handler, in_graphs: bool) -> Any:
    @paddle.jit.not_to_static
    @functools.wraps(stock)
    def diverted(*arguments: Any, **options: Any) -> Any:
        if _thread.is_diverting and (in_graphs or paddle.in_dynamic_mode()):
            result = _offer(handler, stock, arguments, options)
            if result is not None:
                return result
        return stock(*arguments, **options)

    return diverted


def _offer(handler: Handler, stock: Any, arguments: Any, options: dict[str, Any]) -> Any:
    if options:
        options = {
            k: v for k, v in options.items() if k != "name" and (k != "out" or v is not None)
        }
    _thread.is_diverting, tracer = False, _set_eval_frame(None)
    try:
        return handler(stock, *arguments, **options)
    except TypeError as error:
        # Paddle has many aliases for arguments. A call that does not fit never enters the handler.
        if error.__traceback__ and error.__traceback__.tb_next:
            raise
        return None
    finally:
        _thread.is_diverting = True
        _set_eval_frame(tracer)
