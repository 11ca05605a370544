"""One call of a callback, as a graph stores it."""

from __future__ import annotations

import functools
import json
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .arguments import Argument
from .results import Spec

# A dtype's code is its index, as in custom_ops/ops/py_func/py_func.cc.
DTYPES = (
    *("bool", "uint8", "int8", "int16", "int32", "int64"),
    *("float16", "bfloat16", "float32", "float64", "complex64", "complex128"),
)

OP_PREFIX = "paddle_ext_py_func_"

# An op needs an input and an output, so a call without any gets a placeholder.
PLACEHOLDER = Spec((1,), "float32")


class Site(NamedTuple):
    """Saved models hold this as JSON: fields may be added, with defaults, but never changed."""

    name: str
    token: str
    inputs: int  # the op may have a placeholder after these
    outputs: list[Spec]
    skipped: list[int]  # indices into the inputs followed by the outputs
    serial: int  # makes each call's op unique, or to_static would merge equal ones
    legacy_ir: bool
    layout: Sequence[Argument] = ()
    output_names: Sequence[str | None] = ()

    def encode(self) -> str:
        return json.dumps(self._asdict())

    @staticmethod
    @functools.lru_cache(maxsize=4096)
    def decode(text: bytes | str) -> Site:
        site = Site(**json.loads(text))
        return site._replace(
            outputs=[Spec(*output) for output in site.outputs],
            layout=[Argument(*argument) for argument in site.layout],
        )


def is_call_without_outputs(op_type: str, attribute: Callable[[str], Any]) -> bool:
    return op_type.startswith(OP_PREFIX) and not Site.decode(attribute("site")).outputs
