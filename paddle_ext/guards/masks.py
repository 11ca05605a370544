"""Checks an attention mask, and works out which tokens it hides."""

from __future__ import annotations

import numpy as np

from .. import _paddle
from .._native import checks
from .._paddle import Array, Tensor
from .arguments import Arguments, first_place
from .families import Encoder

# What PaddleNLP adds to a hidden token's score. Its softmax weight is then exactly 0.
HIDDEN_SCORE = -1e4
_NAME = "attention_mask"


def visible_tokens(
    encoder: Encoder, given: Arguments, ids: Array | None, shape: tuple[int, int], past: int
) -> Array:
    """[batch, heads or 1, queries or 1, keys]: True where a query may attend to a key."""
    batch, length = shape
    if _NAME in given:
        mask = given.on_host(_NAME, None)
        _check_shape(encoder, given, batch, length, past + length)
        visible = _read(given, mask)
    else:
        assert ids is not None
        visible = _visible_by_default(encoder, given, ids)[:, None, None]
    visible = np.broadcast_to(visible, (batch, *visible.shape[1:]))
    if past:
        return visible

    seen = np.asarray(visible.any((1, 2)))
    if _NAME in given and ids is not None:
        is_padding = ids == encoder.pad_id
        is_mixed = is_padding.any(1) & ~is_padding.all(1)
        if (inverted := (seen == is_padding).all(1) & is_mixed).any():
            got = f"only the padding of row {inverted.argmax()} kept, so it looks inverted"
            given.refuse(_NAME, "keep real tokens", got, "use 1 to keep a token and 0 for padding")
    if (empty := ~seen.any(1)).any():
        name = (
            "attention_mask hides all of" if _NAME in given else "input_ids holds only padding in"
        )
        given.warn(f"{name} row {empty.argmax()}, so that row's output means nothing")
    return visible


def _visible_by_default(encoder: Encoder, given: Arguments, ids: Array) -> Array:
    hidden_id = {"padding": encoder.pad_id, "id 0": 0, "nothing": -1}[encoder.family.hides]
    visible = np.asarray(ids != hidden_id)
    if (attended := visible & (ids == encoder.pad_id)).any():
        given.refuse(
            _NAME,
            f"be given, since {encoder.family.prefix}Model does not hide padding by itself",
            f"none, and padding at {first_place(attended)}",
            "pass the tokenizer's, or all ones if the real tokens are meant to attend to padding",
        )
    return visible


def _check_shape(encoder: Encoder, given: Arguments, batch: int, queries: int, keys: int) -> None:
    shape = tuple(given[_NAME].shape)
    if len(shape) < 3:
        hint = "it takes a 1 or 0 for each token of each row"
        given.check_shape(_NAME, [(batch, keys), (1, keys)], hint)
        return
    full = (batch, encoder.size("num_attention_heads"), queries, keys)
    # A 3-D mask lines up with the heads, so only a leading 1 means the same for every row.
    sizes = (1, *shape) if len(shape) == 3 and shape[0] == 1 else shape
    if len(sizes) != 4 or sizes[3] != keys or any(n not in (1, m) for n, m in zip(sizes, full)):
        hint = "any size but the last may be 1; add a head axis to a 3-D mask with unsqueeze(1)"
        given.check_shape(_NAME, [full], hint)


def _read(given: Arguments, mask: Array) -> Array:
    def refuse(found: Array, rule: str, hint: str) -> None:
        if found.any():
            where = first_place(np.asarray(found.any(tuple(range(1, found.ndim - 1)))))
            given.refuse(_NAME, rule, f"{mask[found][0]} at {where}", hint)

    if mask.dtype.kind == "f" and mask.ndim > 2:
        refuse(
            np.isnan(mask) | (mask == np.inf),
            "hold no NaN or +inf",
            "Paddle's softmax can hide a NaN",
        )
        if mask.min() == 0 and mask.max() == 1 and np.isin(mask, (0, 1)).all():
            refuse(
                mask == 1,
                f"hold 0 to keep and {HIDDEN_SCORE:.0f} to hide, as a float mask of this rank is "
                "added to the scores",
                "for a mask of 1s and 0s, cast it to bool",
            )
        refuse(
            np.broadcast_to((mask == -np.inf).all(-1, keepdims=True), mask.shape),
            "leave each query a finite score",
            f"the softmax of all -inf is undefined, so hide with {HIDDEN_SCORE:.0f}",
        )
        # A score of HIDDEN_SCORE vanishes only beside a much higher one.
        visible = mask > HIDDEN_SCORE
        visible |= (mask.max(-1, keepdims=True) < HIDDEN_SCORE / 2) & visible.any(-1, keepdims=True)
    else:
        refuse(
            ~((mask >= 0) & (mask <= 1)),
            "hold 1 to keep and 0 to hide",
            "an additive mask must be 4-D and of a float dtype",
        )
        visible = mask != 0
    return visible[:, None, None] if mask.ndim == 2 else visible.reshape(-1, *visible.shape[-3:])


def safe_in_float16(given: Arguments, scores_are_float16: bool) -> Tensor | None:
    """Paddle scales a boolean or integer mask by 1e9, which in float16 gives NaN and -inf."""
    mask = given[_NAME]
    if mask is None or not scores_are_float16 or len(mask.shape) == 2:
        return mask
    if (dtype := _paddle.dtype_name(mask.dtype)) in checks.FLOAT_TYPES:
        return mask
    given.warn(
        f"attention_mask of dtype {dtype} overflows float16 scores, so it was made additive; pass "
        "a 2-D mask"
    )
    return (1 - mask.astype("float32")) * HIDDEN_SCORE
