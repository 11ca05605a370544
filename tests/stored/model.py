"""The tiny model saved in this folder, which uses every kind of registered op.

The files stand for users' own, so they are never saved again. pir.* came from Paddle 3.0.0 and
legacy.* from Paddle 2.6.2.
"""

import numpy as np
import paddle

import paddle_ext as pe

X = np.float32(np.arange(32).reshape(1, 2, 4, 4) % 7)
halve = pe.numpy_op(paddle.static.InputSpec([None, 4]), name="stored.halve")(
    lambda boxes: boxes / 2
)


class EveryOp(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        weight, bias = (paddle.nn.initializer.Constant(value) for value in (0.25, 1))
        self.first = pe.DepthwiseConv2D(2, 3, padding="SAME", weight_attr=weight, bias_attr=bias)
        self.second = pe.DepthwiseConv2D(2, 2, stride=2, weight_attr=weight, bias_attr=False)

    def forward(self, x):
        boxes = self.second(self.first(x)).reshape([-1, 4])
        halves = halve(boxes)
        _, index = pe.bbox_match(boxes, halves, box_format="xywh")
        return (
            boxes,
            pe.bbox_iou(boxes, halves, "ciou", pixel_offset=True, box_format="cxcywh"),
            index,
        )
