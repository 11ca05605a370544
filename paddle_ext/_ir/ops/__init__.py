"""The rules that turn Paddle's ops into IR nodes, in the families of custom_ops/network/ops."""

from . import (  # noqa: F401  they fill RULES
    arithmetic,
    boundary,
    convolutions,
    fills,
    indexing,
    logic,
    moves,
    norms,
    products,
    quantised,
    recurrent,
    reductions,
    sampling,
    sizes,
)
from .operands import RULES

__all__ = ["RULES"]
