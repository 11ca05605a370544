"""Thins out a detector's guesses at ships moored side by side, which upright boxes would merge."""

from __future__ import annotations

import argparse

import numpy as np
import paddle

import paddle_ext as pe

SHIPS = np.array([[60 + 17 * i, 160 - 17 * i, 120, 16, np.pi / 4] for i in range(6)], "float32")
GUESSES_A_SHIP = 12
THRESHOLD = 0.3


def upright_bounds(boxes: np.ndarray) -> np.ndarray:
    cx, cy, w, h, angle = boxes.T
    cos, sin = np.abs(np.cos(angle)), np.abs(np.sin(angle))
    return np.stack([cx, cy, w * cos + h * sin, w * sin + h * cos], -1)


def draw(path: str, panels: dict[str, np.ndarray]) -> None:
    from matplotlib.figure import Figure
    from matplotlib.patches import Rectangle

    figure = Figure(figsize=(4 * len(panels), 4), layout="constrained")
    for axes, (title, boxes) in zip(figure.subplots(1, len(panels)), panels.items()):
        axes.set(title=title, xlim=(0, 210), ylim=(220, 10), aspect=1)
        for group, style in ((SHIPS, {"color": "0.8"}), (boxes, {"fill": False, "color": "C0"})):
            for cx, cy, w, h, angle in group:
                turn = {"angle": np.degrees(angle), "rotation_point": "center"}
                axes.add_patch(Rectangle((cx - w / 2, cy - h / 2), w, h, **turn, **style))
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--picture", help="save the result here, for example ships.png")
    picture = parser.parse_args().picture

    guesses = SHIPS.repeat(GUESSES_A_SHIP, 0)
    guesses += np.random.default_rng(0).normal(0, [1.5, 1.5, 5, 1, 0.03], guesses.shape)
    boxes = paddle.to_tensor(guesses)
    scores, _ = pe.bbox_match(boxes, paddle.to_tensor(SHIPS), box_format="cxcywha")

    kept = pe.nms(boxes, scores, THRESHOLD, box_format="cxcywha").numpy()
    bounds = paddle.to_tensor(upright_bounds(guesses))
    kept_upright = pe.nms(bounds, scores, THRESHOLD, box_format="cxcywh").numpy()
    print(f"{len(guesses)} guesses at {len(SHIPS)} ships")
    print(f"rotated NMS keeps {len(kept)}; NMS on their upright bounds keeps {len(kept_upright)}")
    if picture:
        after = {"rotated NMS": guesses[kept], "upright NMS": guesses[kept_upright]}
        draw(picture, {"before NMS": guesses, **after})


if __name__ == "__main__":
    main()
