"""Checks an ERNIE attention mask, and works out which tokens it hides."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import _paddle
from .._native import checks
from .._paddle import Tensor
from .inputs import OP, Array, check_shape, first_place, to_host, warn

# What PaddleNLP adds to a hidden token's score. Its softmax weight is then exactly 0.
HIDDEN_SCORE = -1e4


def visible_tokens(
    mask: Any, is_padding: Array | None, shape: tuple[int, int], heads: int, past: int
) -> Array:
    """[batch, heads or 1, queries or 1, keys]: True where a query may attend to a key."""
    batch, length = shape
    if mask is None:
        assert is_padding is not None
        visible = ~is_padding[:, None, None]
    else:
        checks.tensor(OP, "attention_mask", mask)
        visible = _read(to_host(mask), batch, heads, length, past + length)
    visible = np.broadcast_to(visible, (batch, *visible.shape[1:]))

    seen = np.asarray(visible.any((1, 2)))
    if mask is not None and is_padding is not None and not past:
        inverted = (seen == is_padding).all(1) & ~is_padding.all(1)
        if inverted.any():
            warn(
                f"attention_mask hides every real token of row {inverted.argmax()}, so it looks "
                "inverted; use 1 to keep a token and 0 for padding"
            )
            return visible
    if not past and (empty := ~seen.any(1)).any():
        name = "input_ids holds only padding in" if mask is None else "attention_mask hides all of"
        warn(f"{name} row {empty.argmax()}, so that row's output means nothing")
    return visible


def _read(mask: Array, batch: int, heads: int, queries: int, keys: int) -> Array:
    name, is_float = "attention_mask", mask.dtype.kind == "f"
    if mask.ndim < 3:
        check_shape(
            name,
            mask.shape,
            [(batch, keys), (1, keys)],
            "it takes a 1 or 0 for each token of each row",
        )
    else:
        full = (batch, heads, queries, keys)
        # A 3-D mask lines up with the heads, so only a leading 1 means the same for every row.
        sizes = (1, *mask.shape) if mask.ndim == 3 and len(mask) == 1 else mask.shape
        fits = (
            len(sizes) == 4 and sizes[3] == keys and all(n in (1, m) for n, m in zip(sizes, full))
        )
        if not fits:
            check_shape(
                name,
                mask.shape,
                [full],
                "any size but the last may be 1; add a head axis to a 3-D mask with unsqueeze(1)",
            )

    if is_float and mask.ndim > 2:
        _refuse(
            mask,
            np.isnan(mask) | (mask == np.inf),
            "hold no NaN or +inf",
            "Paddle's softmax can hide a NaN",
        )
        if mask.min() == 0 and mask.max() == 1 and np.isin(mask, (0, 1)).all():
            _refuse(
                mask,
                mask == 1,
                f"hold 0 to keep and {HIDDEN_SCORE:.0f} to hide, as a float mask of this rank is "
                "added to the scores",
                "for a mask of 1s and 0s, cast it to bool",
            )
        _refuse(
            mask,
            np.broadcast_to((mask == -np.inf).all(-1, keepdims=True), mask.shape),
            "leave each query a finite score",
            f"the softmax of all -inf is undefined, so hide with {HIDDEN_SCORE:.0f}",
        )
        # A score of HIDDEN_SCORE vanishes only beside a much higher one.
        visible = mask > HIDDEN_SCORE
        visible |= (mask.max(-1, keepdims=True) < HIDDEN_SCORE / 2) & visible.any(-1, keepdims=True)
    else:
        _refuse(
            mask,
            ~((mask >= 0) & (mask <= 1)),
            "hold 1 to keep and 0 to hide",
            "an additive mask must be 4-D and of a float dtype",
        )
        visible = mask != 0
    return visible[:, None, None] if mask.ndim == 2 else visible.reshape(-1, *visible.shape[-3:])


def _refuse(mask: Array, found: Array, rule: str, hint: str) -> None:
    if found.any():
        where = first_place(np.asarray(found.any(tuple(range(1, found.ndim - 1)))))
        raise ValueError(
            f"{OP}: attention_mask must {rule}, got {mask[found][0]} at {where}; {hint}."
        )


def safe_in_float16(mask: Tensor | None, scores_are_float16: bool) -> Tensor | None:
    """Paddle scales a boolean or integer mask by 1e9, which in float16 gives NaN and -inf."""
    if mask is None or not scores_are_float16 or len(mask.shape) == 2:
        return mask
    if _paddle.dtype_name(mask.dtype) in checks.FLOAT_TYPES:
        return mask
    warn(
        f"attention_mask of dtype {_paddle.dtype_name(mask.dtype)} overflows float16 scores, so it "
        "was made additive; pass a 2-D mask"
    )
    return (1 - mask.astype("float32")) * HIDDEN_SCORE
