"""Which layers and optimisers are accelerated."""

from __future__ import annotations

import importlib
from typing import Any

_ATTRIBUTE = "_paddle_ext_accelerated"  # `restore` deletes all that start so

# Under `run --accelerate`, which leaves nothing of ours in what a program saves or exports.
cover_everything = False


class Mark:
    """Pickles name this class. Opening one patches Paddle, even in a process that never did."""

    def __init__(self) -> None:
        importlib.import_module(".accelerate", __package__).patch_paddle()

    def __reduce__(self) -> tuple[Any, ...]:
        return Mark, ()


def mark(layer_or_optimizer: Any) -> None:
    vars(layer_or_optimizer)[_ATTRIBUTE] = Mark()


def is_marked(layer_or_optimizer: Any) -> bool:
    return cover_everything or _ATTRIBUTE in vars(layer_or_optimizer)
