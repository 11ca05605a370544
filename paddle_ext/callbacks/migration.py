"""Explains what to change in a function written for the DenseTensors of stock ``py_func``."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator

_LOD = "x.lod, which only an input with LoD has"
_LENGTHS = "[np.diff(level) for level in x.lod]"
_SET_LOD = "paddle_ext.LoDArray(x, offsets)"

# Python's complaint, the stock spelling that causes it, and the new one.
_CHANGES = (
    ("'tuple' object is not callable", "x.shape()", "x.shape"),
    ("'list' object is not callable", "x.lod()", _LOD),
    *(
        (f"'(numpy.ndarray|LoDArray)' object has no attribute '{method}'", f"x.{method}()", new)
        for method, new in (
            ("lod", _LOD),
            ("recursive_sequence_lengths", _LENGTHS),
            ("set_lod", _SET_LOD),
            ("set_recursive_sequence_lengths", _SET_LOD),
            ("_dtype", "x.dtype"),
        )
    ),
)


@contextlib.contextmanager
def explaining_stock_spellings(name: str) -> Iterator[None]:
    try:
        yield
    except (TypeError, AttributeError) as error:
        for complaint, stock, new in _CHANGES:
            if re.fullmatch(complaint, str(error)):
                raise type(error)(
                    f"py_func: {error} in {name}. Its inputs are NumPy arrays: in place of stock's "
                    f"{stock}, write {new}."
                ) from error
        raise
