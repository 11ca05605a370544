"""Rules for matrix products."""

from __future__ import annotations

import math
import re
from typing import Any

import numpy as np

from ..nodes import (
    Known,
    Unsupported,
    combine,
    expand,
    extents,
    make,
    reshape,
    squeeze,
    transpose,
    unsqueeze,
)
from .arithmetic import scale
from .operands import need, rule


def _flipped(matrix: Known, is_flipped: bool) -> Any:
    *batch, rows, columns = range(matrix.ndim)
    return transpose(matrix, [*batch, columns, rows]) if is_flipped else matrix


@rule("matmul", "bmm")
def matmul(
    x: Known,
    y: Known,
    *,
    transpose_x: bool = False,
    transpose_y: bool = False,
    alpha: float = 1,
    head_number: int = 1,
) -> Known:
    need(head_number == 1, "it splits its inputs into heads")
    if y.ndim == 1 and x.ndim >= 2:
        return squeeze(matmul(x, unsqueeze(y, 1), transpose_x=transpose_x, alpha=alpha), x.ndim - 1)
    if x.ndim == 1 and y.ndim >= 2:
        return squeeze(matmul(unsqueeze(x, 0), y, transpose_y=transpose_y, alpha=alpha), y.ndim - 2)
    need(min(x.ndim, y.ndim) >= 2, "it multiplies two vectors")
    x, y = _flipped(x, transpose_x), _flipped(y, transpose_y)
    if isinstance(y, np.ndarray) and y.ndim == 2 and y.size:
        return scale(make("linear", x, y, np.zeros(y.shape[1])), alpha)
    return scale(make("matmul", x, y), alpha)


@rule("linear_v2")
def _linear(x: Known, weight: Known, bias: Known, *, transpose_weight: bool = False) -> Known:
    """What a CUDA build of Paddle writes for every Linear."""
    return combine("add", matmul(x, weight, transpose_y=transpose_weight), bias)


@rule("einsum")
def _einsum(operands: list[Known], *, equation: str) -> Known:
    """Only a batched matrix product, such as ``bhqd,bhkd->bhqk``."""
    words = re.fullmatch(r"([a-zA-Z]*),([a-zA-Z]*)->([a-zA-Z]*)", equation.replace(" ", ""))
    if not words or any(len(set(word)) < len(word) for word in words.groups()):
        raise Unsupported("it is not a product of two operands")
    left, right, result = words.groups()
    need(set(left) ^ set(right) <= set(result), "it sums over an axis of one operand")
    batch, rows, columns = (
        [letter for letter in result if (letter in left, letter in right) == owners]
        for owners in ((True, True), (True, False), (False, True))
    )
    inner = [letter for letter in left if letter not in result]
    declared = [dict(zip(word, x.shape or ())) for word, x in zip((left, right), operands)]
    if any(min(sizes.get(letter, -1) for sizes in declared) <= 1 for letter in inner):
        operands = [  # a summed axis of size 1 broadcasts
            expand(x, [extents(y)[other.index(c)] if c in inner else 1 for c in word])
            for (x, y), (word, other) in (
                (operands, (left, right)),
                (operands[::-1], (right, left)),
            )
        ]

    def as_matrices(
        x: Known, word: str, down: list[str], across: list[str]
    ) -> tuple[Known, dict[str, Any]]:
        shape = dict(zip(word, extents(x)))
        moved = transpose(x, [word.index(letter) for letter in batch + down + across])
        if len(down) == len(across) == 1:
            return moved, shape
        sides = (math.prod(shape[letter] for letter in side) for side in (down, across))
        return reshape(moved, [*(shape[letter] for letter in batch), *sides]), shape

    (a, left_sizes), (b, right_sizes) = (
        as_matrices(operands[0], left, rows, inner),
        as_matrices(operands[1], right, inner, columns),
    )
    product, letters = matmul(a, b), batch + rows + columns
    if not len(rows) == len(columns) == 1:
        sides = [*map(left_sizes.get, rows), *map(right_sizes.get, columns)]
        product = reshape(product, [*extents(product)[:-2], *sides])
    moved: Known = transpose(product, [letters.index(letter) for letter in result])
    return moved
