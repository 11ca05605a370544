"""The rule for LSTM and GRU."""

from __future__ import annotations

from typing import Any

from ..._native.checks import INT32_MAX
from ..nodes import Known, concat, make, squeeze, take
from .operands import constant, need, rule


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
    need(lengths is None, "it is given the lengths of its sequences")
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
            outputs.append(take(states, 2, 0, hidden_size))
            ends.append(take(states, 0, *((0, 1) if is_reversed else (-1, INT32_MAX))))
        x = concat(outputs, 2)
    last = concat(ends, 0)
    return [
        x,
        None,
        *(take(last, 2, i * hidden_size, (i + 1) * hidden_size) for i in range(len(first_states))),
    ]
