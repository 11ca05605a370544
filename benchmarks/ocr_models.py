"""A page, and the folders and ONNX files from which PaddleOCR and RapidOCR read the same models."""

from __future__ import annotations

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .network_models import Network, build, export_with_twin, write_onnx

_SIDE = 768  # which neither pipeline resizes


class Models(NamedTuple):
    folder: Path  # with det.onnx, rec.onnx and keys.txt
    options: dict[str, Any]  # PaddleOCR's


def page() -> np.ndarray:
    from tests.models.pretrained import text_image

    return np.array(text_image(np.random.default_rng(0), _SIDE, _SIDE, 20))


def pretrained_v4(folder: Path) -> Models:
    from tests.models import pipeline

    for task, name in (("det", "PP-OCRv4 detection"), ("rec", "PP-OCRv4 recognition")):
        write_onnx(name, folder / task, folder / f"{task}.onnx")
    keys = pipeline.settings("rec")["PostProcess"]["character_dict"]
    (folder / "keys.txt").write_text("\n".join(keys), "utf-8")
    return Models(folder, pipeline.options_in(folder))


def untrained_v6(folder: Path) -> Models:
    """PaddleOCR 3.7's default networks. Their speed does not depend on their weights."""
    import yaml

    from tests.inference.support import with_statistics
    from tests.models import pipeline

    networks = {
        "det": (Network("LineFinder", (1, 3, 256, 256)), [1, 3, _SIDE, _SIDE]),
        "rec": (Network("PPOCRV6MediumRec", (2, 3, 48, 320)), [None, 3, 48, None]),
    }
    keys = [chr(0x4E00 + index) for index in range(18712)]  # its classes, less a blank and a space
    (folder / "keys.txt").write_text("\n".join(keys), "utf-8")
    for task, (network, shape) in networks.items():
        model = with_statistics(build(network.name), network.example())
        twin = export_with_twin(model, folder / task / "inference", shape, "float32")
        write_onnx(network.name, twin, folder / f"{task}.onnx")
        settings = pipeline.settings(task, "PP-OCRv6_medium")
        settings["PostProcess"] |= {"character_dict": keys} if task == "rec" else {}
        (folder / task / "inference.yml").write_text(yaml.safe_dump(settings))
    return Models(folder, pipeline.options_for(folder, "PP-OCRv6_medium"))
