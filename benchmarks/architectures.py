"""Networks that no package beside the peers provides, without weights."""

from __future__ import annotations

from typing import Any

import paddle
from paddle import nn


class Ernie(nn.Layer):
    """ERNIE 3.0 Mini, op for op as PaddleNLP builds it: 6 layers, 12 heads, width 384."""

    def __init__(self, words: int = 40000, width: int = 384, classes: int = 2) -> None:
        super().__init__()
        self.words = nn.Embedding(words, width, padding_idx=0)
        self.positions, self.types = nn.Embedding(2048, width), nn.Embedding(4, width)
        self.norm, self.dropout = nn.LayerNorm(width), nn.Dropout(0.1)
        layer = nn.TransformerEncoderLayer(width, 12, 4 * width, 0.1, "gelu", act_dropout=0)
        self.encoder = nn.TransformerEncoder(layer, 6)
        self.head = nn.Sequential(nn.Linear(width, width), nn.Tanh(), nn.Linear(width, classes))

    def forward(self, ids: Any) -> Any:
        mask = paddle.unsqueeze((ids == 0).astype("float32") * -1e4, [1, 2])
        ones = paddle.ones_like(ids)
        places = paddle.cumsum(ones, 1) - ones
        x = self.words(ids) + self.positions(places) + self.types(paddle.zeros_like(ids))
        return self.head(self.encoder(self.dropout(self.norm(x)), mask)[:, 0])
