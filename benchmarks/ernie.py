"""What the guards cost on ERNIE. It needs paddlenlp."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any
from unittest import mock

import numpy as np

from . import harness

MODEL = "an ERNIE of 6 layers, 12 heads and width 384"
BATCHES = {
    "one row of 128 tokens, 15 of 8 to 22": [128, *range(8, 23)],
    "8 rows of 64": [64] * 8,
}


def _model(layers: int = 6) -> Any:
    import paddle
    from paddlenlp.transformers import ErnieConfig, ErnieForTokenClassification

    paddle.set_grad_enabled(False)
    config = ErnieConfig(
        hidden_size=384,
        intermediate_size=1536,
        num_hidden_layers=layers,
        max_position_embeddings=1024,
        num_labels=7,
    )
    model = ErnieForTokenClassification(config)
    model.eval()
    return model


def _ids(lengths: Sequence[int]) -> Any:
    is_real = np.arange(max(lengths)) < np.array(lengths)[:, None]
    return np.random.default_rng(0).integers(1, 30000, is_real.shape) * is_real


def _time_guards(lengths: Sequence[int]) -> list[str]:
    import paddle

    import paddle_ext as pe

    stock, ids = _model(), paddle.to_tensor(_ids(lengths))
    dropping = pe.guard_ernie(copy.deepcopy(stock), drop_padding=True)
    difference = np.abs((dropping(ids) - stock(ids)).numpy()[ids.numpy() > 0]).max()
    rounds = [
        [harness.best_time(functools.partial(model, ids)) for model in (stock, dropping)]
        for _ in range(2)
    ]
    before, after = np.min(rounds, 0)
    pe.guard_ernie(stock)
    # The checks are far smaller than the noise in a forward pass, so they are timed without one.
    with mock.patch.object(type(stock.ernie), "forward", lambda *_, **__: None):
        checks = harness.best_time(lambda: stock.ernie(ids))
    times = [f"{seconds * 1e3:.1f}" for seconds in (before, after)]
    return [*times, f"{before / after:.2f}x", f"{difference:.0e}", f"{checks * 1e3:.2f}"]


def cost() -> None:
    with harness.process() as pool:
        rows = [[name, *pool.submit(_time_guards, b).result()] for name, b in BATCHES.items()]
    header = ["batch", "stock", "drop_padding", "speed-up", "largest difference", "checks alone"]
    harness.table(f"guard_ernie on {MODEL}, ms", header, rows)


def _one_layer(options: dict[str, Any] | None, lengths: Sequence[int]) -> Callable[[], object]:
    """Layers reuse each other's memory, so one shows the peak in a sixth of the time."""
    import paddle

    import paddle_ext as pe

    model = _model(layers=1)
    if options is not None:
        pe.guard_ernie(model, **options)
    return functools.partial(model, paddle.to_tensor(_ids(lengths)))


def memory() -> None:
    lengths, rows = [946, *range(8, 27)], []
    engines = {"stock": None, "guarded": {}, "drop_padding": {"drop_padding": True}}
    for name, options in engines.items():
        extra = harness.extra_bytes(functools.partial(_one_layer, options), lengths, [8])
        rows.append([name, f"{extra / 1e9:.2f}"])
    title = "One layer of that ERNIE, on a row of 946 tokens and 19 short ones"
    harness.table(title, ["model", "extra memory, GB"], rows)
