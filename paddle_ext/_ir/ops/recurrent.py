"""Rules for LSTM and GRU, and for the Viterbi search with which taggers end."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..._native.checks import INT32_MAX
from ..nodes import (
    Known,
    Size,
    cast,
    concat,
    extents,
    make,
    several,
    squeeze,
    take,
    tensor,
    unsqueeze,
)
from .fills import counting
from .logic import compare, where
from .operands import constant, need, rule
from .reductions import reduce


@rule("rnn")
def _rnn(
    x: Known,
    first_states: list[Known],
    weights: list[Any],
    lengths: Any = None,
    _dropout_state: Any = None,
    *,
    mode: str,
    hidden_size: int,
    num_layers: int,
    is_bidirec: bool,
    is_test: bool = False,
    dropout_prob: float = 0,
    input_size: int = 0,
    seed: int = 0,
) -> list[Known | None]:
    """x is [steps, batch, inputs]. ``weights`` is each cell's W_ih, W_hh, then each b_ih, b_hh."""
    need(mode in ("LSTM", "GRU"), f"it is a plain {mode} cell")
    limits = [] if lengths is None else [tensor(cast(lengths, "int64"), "int64")]
    need(
        is_test or not dropout_prob,
        "it was exported in training mode; call eval() before exporting",
    )
    arrays, directions = [constant(each, "weight") for each in weights], 1 + is_bidirec
    need(len(arrays) == 4 * num_layers * directions, "it has no biases")
    matrices, biases = arrays[: len(arrays) // 2], arrays[len(arrays) // 2 :]
    ends = []
    for layer in range(num_layers):
        outputs = []
        for is_reversed in range(directions):
            cell = layer * directions + is_reversed
            gates = make("linear", x, matrices[2 * cell].T, biases[2 * cell])
            first = concat([squeeze(take(part, 0, cell, cell + 1), 0) for part in first_states], 1)
            states = make(
                mode.lower(),
                gates,
                matrices[2 * cell + 1].T,
                biases[2 * cell + 1],
                first,
                reversed=is_reversed,
            )
            states.inputs += limits
            outputs.append(take(states, 2, 0, hidden_size))
            ends.append(take(states, 0, *((0, 1) if is_reversed else (-1, INT32_MAX))))
        x = concat(outputs, 2)
    for limit in limits:  # the outputs past a sequence's end are zeros
        is_inside = compare("less", unsqueeze(counting(extents(x)[0]), 1), limit)
        x = where(unsqueeze(is_inside, 2), x, np.zeros(()))
    last = concat(ends, 0)
    return [
        x,
        None,
        *(take(last, 2, i * hidden_size, (i + 1) * hidden_size) for i in range(len(first_states))),
    ]


@rule("viterbi_decode")
def _viterbi(
    emissions: Known, transitions: Known, lengths: Known, *, include_bos_eos_tag: bool
) -> list[Known]:
    inputs = [tensor(emissions), tensor(transitions), tensor(cast(lengths, "int64"), "int64")]
    need(inputs[0].dtype == "float32", f"it has no kernel here for {inputs[0].dtype}")
    results = [("float32", 1), ("int64", 2)]
    scores, paths = several("viterbi", inputs, results, has_ends=include_bos_eos_tag)
    longest = reduce("max", inputs[2], 0, keepdim=True, dtype="int64")
    return [scores, take(paths, 1, 0, Size.of("read_size", longest, index=0))]
