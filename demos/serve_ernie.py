"""Serves an ERNIE tagger: export, optimize_saved, then check and predict each request.

Only the export needs paddlenlp. The weights are random, so the tags mean nothing.
"""

from __future__ import annotations

import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import paddle
from paddle import inference

import paddle_ext as pe

INPUTS = ("input_ids", "token_type_ids")


def export(folder: Path) -> None:
    from paddlenlp.transformers import ErnieConfig, ErnieForTokenClassification

    config = ErnieConfig(
        vocab_size=1000,
        hidden_size=96,
        num_hidden_layers=2,
        num_attention_heads=4,
        intermediate_size=384,
        max_position_embeddings=128,
        type_vocab_size=2,
        num_labels=7,
    )
    model = ErnieForTokenClassification(config)
    model.eval()
    spec = [paddle.static.InputSpec([None, None], "int64", name) for name in INPUTS]
    paddle.jit.save(model, str(folder / "model"), spec)
    config.save_pretrained(str(folder))


class Server:
    def __init__(self, folder: Path, config: dict[str, Any]) -> None:
        graph = next(p for p in folder.glob("model.*") if p.suffix in (".json", ".pdmodel"))
        self.config = config
        self.predictor = inference.create_predictor(
            inference.Config(str(graph), str(folder / "model.pdiparams"))
        )

    def predict(self, **request: Any) -> Any:
        pe.check_ernie_inputs(self.config, **request)
        for name in INPUTS:
            self.predictor.get_input_handle(name).copy_from_cpu(request[name])
        self.predictor.run()
        return self.predictor.get_output_handle(self.predictor.get_output_names()[0]).copy_to_cpu()


def main() -> None:
    with tempfile.TemporaryDirectory() as root:
        exported, optimized = Path(root, "exported"), Path(root, "optimized")
        export(exported)
        pe.optimize_saved(exported, optimized)

        pe.load_ops()
        config = json.loads((exported / "config.json").read_bytes())
        stock, server = Server(exported, config), Server(optimized, config)

    rng = np.random.default_rng(0)
    for lengths in ([12], [40, 9, 23]):
        is_real = np.arange(max(lengths)) < np.array(lengths)[:, None]
        ids = rng.integers(1, 1000, is_real.shape) * is_real
        request = {"input_ids": ids, "token_type_ids": np.zeros_like(ids)}
        logits = server.predict(**request)
        error = np.abs(logits - stock.predict(**request)).max()
        print(f"logits of shape {list(logits.shape)}, within {error:.1e} of the exported model's")

    print("A request from the wrong tokenizer never reaches the predictor:")
    try:
        server.predict(
            input_ids=np.array([[1, 39979, 2]]), token_type_ids=np.zeros((1, 3), "int64")
        )
    except ValueError as error:
        print(error)


if __name__ == "__main__":
    main()
