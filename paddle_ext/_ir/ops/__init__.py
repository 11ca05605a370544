"""The rules that turn Paddle's ops into IR nodes, in the families of custom_ops/network/ops."""

from . import (  # noqa: F401  they fill RULES
    arithmetic,
    boundary,
    control,
    convolutions,
    detection,
    fills,
    functions,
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
    volumes,
)
from .operands import RULES

__all__ = ["RULES", "control"]
