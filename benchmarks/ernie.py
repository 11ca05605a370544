"""ERNIE, guarded and served. It needs paddlenlp, and for serving paddle2onnx and onnxruntime."""

from __future__ import annotations

import copy
import functools
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from . import harness

MODEL = "an ERNIE of 6 layers, 12 heads and width 384"
BATCHES = {
    "one row of 128 tokens, 15 of 8 to 22": [128, *range(8, 23)],
    "8 rows of 64": [64] * 8,
}
REQUESTS = [(1, 32), (1, 128), (8, 64)]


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


def _export(root: Path) -> None:
    import paddle
    import paddle2onnx

    import paddle_ext as pe

    spec = [paddle.static.InputSpec([None, None], "int64", "input_ids")]
    paddle.jit.save(_model(), str(root / "stock/model"), spec)
    pe.optimize_saved(root / "stock", root / "optimized")
    # Any other optimize_tool installs packages by itself.
    paddle2onnx.export(*_files(root / "stock"), str(root / "model.onnx"), optimize_tool=None)


def _files(folder: Path) -> tuple[str, str]:
    return str(folder / "model.json"), str(folder / "model.pdiparams")


@functools.cache
def _predictor(folder: Path) -> Callable[[Any], Any]:
    from paddle import inference

    import paddle_ext as pe

    if folder.name == "optimized":
        pe.load_ops()
    predictor = inference.create_predictor(inference.Config(*_files(folder)))

    def predict(ids: Any) -> Any:
        predictor.get_input_handle("input_ids").copy_from_cpu(ids)
        predictor.run()
        return predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu()

    return predict


@functools.cache
def _onnxruntime(path: Path) -> Callable[[Any], Any]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3  # paddle2onnx leaves unused constants, each worth a warning
    session = onnxruntime.InferenceSession(str(path), options, ["CPUExecutionProvider"])
    return lambda ids: session.run(None, {"input_ids": ids})[0]


def _request(load: Any, path: Path, shape: tuple[int, int]) -> Callable[[], Any]:
    return functools.partial(load(path), _ids([shape[1]] * shape[0]))


def _check_agreement(engines: Sequence[harness.Engine]) -> None:
    first, *others = (engine(REQUESTS[0])() for engine in engines)
    for logits in others:
        np.testing.assert_allclose(logits, first, atol=1e-3)


def serving() -> None:
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        ours = {"optimize_saved": functools.partial(_request, _predictor, root / "optimized")}
        peers = {
            "default predictor": functools.partial(_request, _predictor, root / "stock"),
            "onnxruntime": functools.partial(_request, _onnxruntime, root / "model.onnx"),
        }
        with harness.process() as pool:
            pool.submit(_export, root).result()
            pool.submit(_check_agreement, [*peers.values(), *ours.values()]).result()
        times = harness.compare(ours, peers, REQUESTS)
    rows = [
        [f"{batch} x {length}", *(f"{seconds * 1e3:.1f}" for seconds in row.values())]
        for (batch, length), row in zip(REQUESTS, times)
    ]
    harness.table(f"Serving {MODEL}, one thread, ms", ["batch x length", *times[0]], rows)
