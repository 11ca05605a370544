"""What guard_ernie costs, and the memory of the forum's batch. It needs paddlenlp."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any
from unittest import mock

import numpy as np

from . import harness


def _model_and_ids(lengths: Sequence[int], layers: int = 6) -> tuple[Any, Any]:
    import paddle
    from paddlenlp.transformers import ErnieConfig, ErnieForTokenClassification

    paddle.set_grad_enabled(False)
    model = ErnieForTokenClassification(
        ErnieConfig(num_hidden_layers=layers, max_position_embeddings=1024, num_labels=7)
    )
    model.eval()
    return model, paddle.to_tensor(7 * (np.arange(max(lengths)) < np.array(lengths)[:, None]))


def stock(lengths: Sequence[int]) -> Callable[[], object]:
    model, ids = _model_and_ids(lengths)
    return lambda: model(ids)


def guarded(lengths: Sequence[int]) -> Callable[[], object]:
    import paddle_ext

    model, ids = _model_and_ids(lengths)
    paddle_ext.guard_ernie(model)
    return lambda: model(ids)


def _one_layer(lengths: Sequence[int], drop_padding: bool) -> Callable[[], object]:
    """Layers reuse each other's memory, so one shows the peak in a sixth of the time."""
    import paddle_ext

    model, ids = _model_and_ids(lengths, layers=1)
    paddle_ext.guard_ernie(model, drop_padding=drop_padding)
    return lambda: model(ids)


def guard_alone(lengths: Sequence[int]) -> Callable[[], object]:
    """The guard's own work, which is far smaller than the noise in a whole forward pass."""
    import paddle_ext

    model, ids = _model_and_ids(lengths)
    paddle_ext.guard_ernie(model)
    mock.patch.object(type(model.ernie), "forward", lambda *_, **__: None).start()
    return lambda: model.ernie(ids)


def cost() -> None:
    # A forward pass takes seconds, so each gets one round.
    row = {}
    for engine in (stock, guarded, guard_alone):
        with harness.process() as pool:
            row[engine.__name__] = pool.submit(harness.time_case, engine, [128] * 32).result()
    alone = row["guard_alone"]
    print("\n### guard_ernie on a 6-layer, 12-head ERNIE\n")
    print(f"- Batch 32, length 128: stock {row['stock']:.2f} s, guarded {row['guarded']:.2f} s")
    print(
        f"- The guard's own work there: {alone * 1e3:.2f} ms, {alone / row['stock']:.3%} of stock"
    )
    forum = [946] + [8 + row % 56 for row in range(199)]
    for drop_padding in (False, True):
        one_layer = functools.partial(_one_layer, drop_padding=drop_padding)
        print(
            f"- One layer, batch 200, one row of 946 tokens and the rest under 64, "
            f"{drop_padding=}: {harness.extra_bytes(one_layer, forum, [8]) / 1e9:.2f} GB extra"
        )
