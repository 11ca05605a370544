"""Assigns anchors to objects, then fits them with a CIoU loss, all in one static program."""

from __future__ import annotations

import argparse

import numpy as np
import paddle

import paddle_ext as pe

OBJECTS = np.array([[20, 30, 110, 100], [150, 20, 230, 150], [60, 160, 190, 230]], "float32")
POSITIVE_IOU = 0.3


def make_anchors() -> np.ndarray:
    centres = np.stack(np.meshgrid(*[np.arange(32, 256, 32)] * 2), -1).reshape(-1, 2)
    return np.hstack([centres - 40, centres + 40]).astype("float32")


def draw(path: str, before: np.ndarray, after: np.ndarray) -> None:
    from matplotlib.figure import Figure
    from matplotlib.patches import Rectangle

    figure = Figure(figsize=(8, 4), layout="constrained")
    for axes, title, boxes in zip(
        figure.subplots(1, 2), ("assigned anchors", "fitted"), (before, after)
    ):
        axes.set(title=title, xlim=(0, 256), ylim=(256, 0), aspect=1)
        for group, style in ((OBJECTS, {"color": "0.8"}), (boxes, {"fill": False, "color": "C0"})):
            for x0, y0, x1, y1 in group:
                axes.add_patch(Rectangle((x0, y0), x1 - x0, y1 - y0, **style))
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--picture", help="save the result here, for example boxes.png")
    picture = parser.parse_args().picture

    anchor_boxes = make_anchors()
    paddle.enable_static()
    program, startup = paddle.static.Program(), paddle.static.Program()
    with paddle.static.program_guard(program, startup):
        anchors = paddle.static.data("anchors", anchor_boxes.shape)
        objects = paddle.static.data("objects", [None, 4])
        overlap, partner = pe.bbox_match(anchors, objects)
        positive = (overlap > POSITIVE_IOU).astype("float32")

        zeros = paddle.nn.initializer.Constant(0)
        boxes = anchors + paddle.static.create_parameter(
            anchors.shape, "float32", default_initializer=zeros
        )
        ciou = pe.bbox_iou(boxes, paddle.gather(objects, partner), mode="ciou", aligned=True)
        loss = paddle.sum((1 - ciou) * positive) / paddle.sum(positive)
        paddle.optimizer.Adam(learning_rate=0.3).minimize(loss)

    executor = paddle.static.Executor()
    executor.run(startup)
    feed = {"anchors": anchor_boxes, "objects": OBJECTS}
    for step in range(301):
        value, fitted, chosen = executor.run(program, feed, [loss, boxes, positive])
        if step % 100 == 0:
            print(f"step {step:3}  mean CIoU of {chosen.sum():.0f} anchors: {1 - value:.3f}")
    if picture:
        draw(picture, anchor_boxes[chosen > 0], fitted[chosen > 0])


if __name__ == "__main__":
    main()
