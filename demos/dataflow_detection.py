"""Streams images through preprocessing, an accelerated saved model and bbox_match, overlapped."""

from __future__ import annotations

import tempfile
import threading

import numpy as np
import paddle

import paddle_ext as pe
import paddle_ext.dataflow as df

SIDE, IMAGES = 128, 24
REGIONS = np.float32([[x, y, x + 64, y + 64] for y in (0, 64) for x in (0, 64)])


def save_detector(prefix: str) -> None:
    """A stand-in for a trained model: a blur, which lifts a bright patch out of the noise."""
    blur = paddle.nn.Conv2D(
        3, 3, 7, padding=3, groups=3, weight_attr=paddle.nn.initializer.Constant(1 / 49)
    )
    paddle.jit.save(
        pe.accelerate(paddle.nn.Sequential(blur)),
        prefix,
        [paddle.static.InputSpec([None, 3, SIDE, SIDE])],
    )


def photograph(region: int, rng: np.random.Generator) -> np.ndarray:
    image = rng.integers(0, 160, (SIDE, SIDE, 3), "uint8")
    x, y = REGIONS[region, :2].astype(int) + rng.integers(4, 20, 2)
    image[y : y + 40, x : x + 40] += 95
    return image


@df.pyflow
def preprocess(image: np.ndarray) -> np.ndarray:
    return image.transpose(2, 0, 1)[None].astype("float32") / 255


@df.pyflow
def locate(heat: np.ndarray) -> tuple[int, float]:
    rows, columns = np.nonzero(heat[0].mean(0) > 0.5)
    box = np.float32([[columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]])
    overlap, region = pe.bbox_match(paddle.to_tensor(box), paddle.to_tensor(REGIONS), mode="iof")
    return region.item(), overlap.item()


def main(folder: str) -> None:
    save_detector(f"{folder}/detector")
    df.init({})
    images, model = df.FlowData(), df.FlowNode(1, 1)
    model.add_process_point(df.GraphProcessPoint(df.Framework.PADDLE, f"{folder}/detector"))
    graph = df.FlowGraph(locate.fnode()(model(preprocess.fnode()(images))))

    rng = np.random.default_rng(0)
    truth = rng.integers(0, 4, IMAGES)

    def camera() -> None:
        for region in truth:
            graph.feed({images: photograph(region, rng)})

    threading.Thread(target=camera, daemon=True).start()  # feed waits while the graph is full
    results = [graph.fetch() for _ in truth]
    right = sum(code == 0 and values[0] == region for (values, code), region in zip(results, truth))
    print(f"{right} of {IMAGES} images matched the right region")
    df.finalize()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(scratch)
