"""Networks beyond PaddleClas's, in forms that can be exported. They have no trained weights."""

from __future__ import annotations

import importlib
from typing import Any

import paddle
from paddle import nn
from paddle.nn import functional as F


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


class Encoder(nn.TransformerEncoder):
    """Two layers, with heads of 64."""

    def __init__(self, width: int) -> None:
        super().__init__(nn.TransformerEncoderLayer(width, width // 64, 4 * width, 0.1, "gelu"), 2)


def _paddlex(module: str, name: str, **settings: Any) -> Any:
    task, _, file = module.partition(".")
    found = importlib.import_module(f"paddlex.inference.models.{task}.modeling.{file}")
    kind = getattr(found, name)
    return kind(kind.config_class(**settings))


class _Ocr(nn.Sequential):
    """PaddleX's own forward takes and gives lists of arrays, and cannot be exported."""

    module: str
    name: str

    def __init__(self) -> None:
        whole = _paddlex(self.module, self.name)
        super().__init__(whole.model, whole.head)


class PPOCRV6MediumDet(_Ocr):
    module, name = "text_detection.pp_ocrv6_medium_det", "PPOCRV6MediumDet"


class PPOCRV6SmallRec(_Ocr):
    module, name = "text_recognition.pp_ocrv6_small_rec", "PPOCRV6SmallRec"


class PPOCRV6MediumRec(nn.Sequential):
    def __init__(self) -> None:
        from paddlex.modules.base.utils.pdparams2safetensors.model_config import MODEL_CONFIGS

        settings = MODEL_CONFIGS["PP-OCRv6_medium_rec"]
        whole = _paddlex(PPOCRV6SmallRec.module, PPOCRV6SmallRec.name, **settings)
        super().__init__(whole.model, whole.head)


class LineFinder(PPOCRV6MediumDet):
    """Untrained, the detector finds no lines. This runs all of it, but answers with smeared ink."""

    def forward(self, image: Any) -> Any:
        ink = F.max_pool2d(F.max_pool2d(-image[:, :1], 4), [1, 7], 1, [0, 3])
        lines = F.conv2d_transpose(F.sigmoid(50 * ink), paddle.ones([1, 1, 4, 4]), stride=4)
        return lines + 1e-6 * super().forward(image)


class PPOCRV5ServerRec(_Ocr):
    module, name = "text_recognition.pp_ocrv5_server_rec", "PPOCRV5ServerRec"


class UVDoc(nn.Layer):
    def __init__(self) -> None:
        super().__init__()
        self.parts = _paddlex("image_unwarping.uvdoc", "UVDocNet")

    def forward(self, image: Any) -> Any:
        small = F.interpolate(image, self.parts.upsample_size, mode="bilinear", align_corners=True)
        grid = self.parts.head(paddle.concat(self.parts.backbone(small), 1))
        grid = F.interpolate(grid, image.shape[2:], mode="bilinear", align_corners=True)
        return F.grid_sample(image, grid.transpose([0, 2, 3, 1]), align_corners=True)


class _DeformableSampling(nn.Layer):
    """In place of PaddleX's, which transposes four axes of five, as only dygraph allows."""

    def forward(
        self,
        value: Any,
        _sizes: Any,
        sizes: Any,
        _starts: Any,
        places: Any,
        weights: Any,
        _step: Any,
    ) -> Any:
        batch, _, heads, width = value.shape
        maps = paddle.split(
            value.transpose([0, 2, 3, 1]).flatten(0, 1), [h * w for h, w in sizes], 2
        )
        grids = (2 * places - 1).transpose([0, 2, 3, 1, 4, 5]).flatten(0, 1)
        found = [
            F.grid_sample(
                maps[i].reshape([batch * heads, width, *size]), grids[:, i], align_corners=False
            )
            for i, size in enumerate(sizes)
        ]
        shares = weights.transpose([0, 2, 1, 3, 4]).flatten(3).flatten(0, 1).unsqueeze(1)
        return (
            (paddle.concat(found, 3) * shares)
            .sum(3)
            .reshape([batch, heads * width, -1])
            .transpose([0, 2, 1])
        )


class RTDETR(nn.Layer):
    """Up to each query's box and scores."""

    def __init__(self) -> None:
        super().__init__()
        self.model = _paddlex("object_detection.rt_detr", "RTDETR").model
        for layer in self.model.sublayers():
            if type(layer).__name__ == "RTDETRMultiscaleDeformableAttention":
                layer.attn = _DeformableSampling()

    def forward(self, image: Any) -> Any:
        found = self.model(image)
        parts = [found["intermediate_reference_points"][:, -1], found["intermediate_logits"][:, -1]]
        return paddle.concat(parts, -1)


class CRNN(nn.Layer):
    """A light one: a few depthwise blocks, and two layers of LSTM in both directions."""

    def __init__(self) -> None:
        super().__init__()
        layers = [nn.Conv2D(3, 16, 3, 2, 1), nn.BatchNorm2D(16), nn.Hardswish()]
        for before, after in ((16, 48), (48, 96), (96, 288)):
            layers += [
                nn.Conv2D(before, before, 5, (2, 1), 2, groups=before),
                nn.BatchNorm2D(before),
                nn.ReLU(),
            ]
            layers += [nn.Conv2D(before, after, 1), nn.BatchNorm2D(after), nn.Hardswish()]
        self.backbone = nn.Sequential(*layers, nn.MaxPool2D(2))
        self.lstm, self.head = nn.LSTM(288, 48, 2, "bidirectional"), nn.Linear(96, 97)

    def forward(self, image: Any) -> Any:
        columns = self.backbone(image).squeeze(2).transpose([0, 2, 1])
        return F.softmax(self.head(self.lstm(columns)[0]))
