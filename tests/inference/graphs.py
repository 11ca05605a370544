"""Seeded random graphs over every op that ``optimize`` takes."""

import numpy as np
import paddle
from paddle import nn
from paddle.nn import functional as F

ACTIVATIONS = [
    *(
        F.relu,
        F.relu6,
        F.hardswish,
        F.hardsigmoid,
        F.swish,
        F.sigmoid,
        F.tanh,
        F.gelu,
        F.mish,
        F.leaky_relu,
        paddle.abs,
        paddle.erf,
    ),
    lambda x: F.gelu(x, approximate=True),
    lambda x: F.hardsigmoid(x, 0.2),
    lambda x: x * F.sigmoid(x),
    lambda x: x * F.relu6(x + 3) / 6,
    lambda x: 0.5 * x * (1 + paddle.erf(x / 2**0.5)),
    lambda x: -0.7 * F.hardswish(x) + 0.3,
    lambda x: paddle.clip(x, -0.5, 1.5),
    lambda x: paddle.exp(-x * x),
    lambda x: paddle.log(paddle.sqrt(x**2 + 1)),
    lambda x: F.dropout(x, 0.3, training=False, mode="downscale_in_infer"),
    lambda x: paddle.stanh(x),  # stays with Paddle, and cuts the region
]
STATEMENTS = [
    F.relu_,
    lambda y: y.add_(y * 0.5),
    lambda y: y.scale_(0.5, 1.0),
    lambda y: y.clip_(-0.3, 0.4),
    lambda y: y.masked_fill_(y > 0.2, 0.2),
]


class RandomGraph:
    """Builds on 4-D values whose channels are known. Sizes are tracked for the smallest input."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def values(self, shape, scale, low):
        if low is None:
            return np.float32(self.rng.standard_normal(shape) * scale)
        return np.float32(self.rng.uniform(low, low + 1, shape))

    def weight(self, *shape, scale=1.0, low=None):
        start = nn.initializer.Assign(self.values(shape, scale, low))
        return paddle.static.create_parameter(list(shape), "float32", default_initializer=start)

    def build(self, x, length):
        values = [x]
        for _ in range(length):
            step = self.pick(*self.STEPS, *self.STEPS[:4])
            values.append(step(self, self.pick(*values[-3:])))
        return [values[-1], *(value for value in values[1:-1] if self.rng.random() < 0.25)]

    def conv(self, x):
        channels = x.shape[1]
        groups = self.pick(1, 1, channels, channels, *(g for g in (2, 3) if channels % g == 0))
        outputs = groups * self.pick(1, 1, 2, 5) if groups > 1 else self.pick(1, 4, 7, 16, 24, 41)
        outputs = channels if outputs > 100 else outputs
        taps = self.pick((1, 1), (1, 1), (3, 3), (3, 3), (5, 5), (7, 7), (1, 7), (2, 2), (4, 3))
        dilation = self.pick(1, 1, 1, 2)
        enough = [k // 2 * dilation for k in taps]
        padding = self.pick(
            enough, enough, "SAME", [enough[0], enough[0] + 1, enough[1] + 2, enough[1]]
        )
        weight = self.weight(
            outputs,
            channels // groups,
            *taps,
            scale=(channels // groups * taps[0] * taps[1]) ** -0.5,
        )
        bias, stride = self.pick(None, self.weight(outputs)), self.pick(1, 1, 1, 2, (2, 1), (1, 3))
        if self.rng.random() < 0.15 and groups == 1 and not isinstance(padding, str):
            y = F.conv2d(
                x.transpose([0, 2, 3, 1]), weight, bias, stride, padding, dilation, 1, "NHWC"
            )
            return F.relu(y).transpose([0, 3, 1, 2])
        return F.conv2d(x, weight, bias, stride, padding, dilation, groups)

    def batch_norm(self, x):
        mean, variance, scale, bias = (
            self.weight(x.shape[1], low=low) for low in (-0.5, 0.5, 0.5, -0.5)
        )
        return F.batch_norm(x, mean, variance, scale, bias, training=False)

    def activation(self, x):
        return self.pick(*ACTIVATIONS)(x)

    def pointwise(self, x, outputs=None):
        return F.conv2d(
            x, self.weight(outputs or x.shape[1], x.shape[1], 1, 1, scale=x.shape[1] ** -0.5)
        )

    def wide_3x3(self, x):
        """Wide enough for Winograd's method."""
        x = self.pointwise(x, channels := self.pick(16, 27))
        y = F.conv2d(
            x, self.weight(channels, channels, 3, 3, scale=0.08), self.weight(channels), padding=1
        )
        y = self.activation(self.pick(y, x + y))
        return F.conv2d(
            y, self.weight(21, channels, 3, 3, scale=0.08), padding=self.pick(1, [2, 0, 0, 3])
        )

    def depthwise(self, x, taps=3):
        return F.conv2d(
            x,
            self.weight(x.shape[1], 1, taps, taps, scale=1 / taps),
            padding=taps // 2,
            groups=x.shape[1],
        )

    def residual(self, x):
        wide = self.activation(self.depthwise(self.activation(self.pointwise(x, 20))))
        return self.activation(x + self.pointwise(wide, x.shape[1]))

    def branches(self, x):
        return sum(
            self.batch_norm(y)
            for y in (x, self.depthwise(x, 1), self.depthwise(x, 5), self.depthwise(x))
        )

    def squeeze_excite(self, x):
        gated = x * F.hardsigmoid(self.pointwise(F.adaptive_avg_pool2d(x, 1)))
        return self.pick(gated, x + gated)

    def arithmetic(self, x):
        other = self.pick(
            self.weight(x.shape[1], 1, 1),
            self.weight(1),
            self.pointwise(x),
            self.pointwise(x, 1),
            x,
        )
        a, b = self.pick((x, other), (other, x))
        return self.pick(
            paddle.add,
            paddle.subtract,
            paddle.maximum,
            paddle.minimum,
            lambda a, b: a * F.tanh(b),
            lambda a, b: a / (b * b + 1),
        )(a, b)

    def prelu(self, x):
        return F.prelu(x, self.weight(self.pick(1, x.shape[1])))

    def pool(self, x):
        taps = self.pick(2, 3, 5)
        options = {"stride": self.pick(1, 2), "padding": self.pick(taps // 2, "SAME")}
        options["ceil_mode"] = taps > 2 and options["padding"] != "SAME" and self.pick(False, True)
        return self.pick(
            lambda: F.max_pool2d(x, taps, **options),
            lambda: F.avg_pool2d(x, taps, exclusive=self.pick(False, True), **options),
            lambda: F.adaptive_avg_pool2d(x, (3, 5)),
            lambda: F.adaptive_max_pool2d(x, (2, 3)),
        )()

    def resize(self, x):
        target = self.pick(
            {"scale_factor": 2},
            {"scale_factor": (1.5, 1.3)},
            {"scale_factor": (self.rng.integers(10, 24, 2) / 10).tolist()},
            {"size": (7, 12)},
            {"size": paddle.shape(x)[2:] + 3},
        )
        mode = self.pick(
            {"mode": "nearest"},
            *(
                {"mode": "bilinear", **more}
                for more in ({}, {"align_corners": True}, {"align_mode": 1})
            ),
        )
        return F.interpolate(x, **target, **mode)

    def conv_transpose(self, x):
        channels = x.shape[1]
        groups, (taps, stride, padding, extra) = (
            self.pick(1, 1, channels),
            self.pick((2, 2, 0, 0), (4, 2, 1, 0), (3, 2, 1, 1), (3, 1, 1, 0), (1, 2, 0, 0)),
        )
        outputs = self.pick(1, 6) if groups == 1 else 1
        weight = self.weight(channels, outputs, taps, taps, scale=(channels // groups) ** -0.5)
        return F.conv2d_transpose(
            x, weight, self.weight(outputs * groups), stride, padding, extra, groups=groups
        )

    def concat(self, x):
        inner = paddle.concat([self.pointwise(x, 5), self.activation(self.depthwise(x))], 1)
        y = paddle.concat([inner, x, self.pointwise(inner, 8), inner][: self.pick(2, 3, 4)], 1)
        return self.pointwise(self.pick(y, paddle.concat([y, y * 2], self.pick(2, 3))), 12)

    def shuffle(self, x):
        left, right = paddle.split(self.pointwise(x, 2 * (half := self.pick(3, 10))), 2, 1)
        y = paddle.concat([left, self.depthwise(right)], 1)
        height, width = paddle.shape(y)[2], paddle.shape(y)[3]
        by_hand = (
            y.reshape([0, 2, half, height, width])
            .transpose([0, 2, 1, 3, 4])
            .reshape([0, 2 * half, height, width])
        )
        return self.pick(
            by_hand, F.channel_shuffle(y, half), F.pixel_shuffle(self.pointwise(y, 8), 2)
        )

    def reduce(self, x):
        reduction = self.pick(
            paddle.mean, paddle.max, paddle.min, lambda *a, **k: paddle.sum(*a, **k) / 50
        )
        return x - 0.5 * reduction(x, self.pick(1, 2, 3, [2, 3], [1, 3], [0, 1]), keepdim=True)

    def normalise(self, x):
        x = self.pointwise(x, channels := self.pick(9, 32))
        scale, bias = self.weight(channels), self.weight(channels)
        centred = x - x.mean(1, keepdim=True)
        by_hand = (
            centred
            / paddle.sqrt(centred.pow(2).mean(1, keepdim=True) + 0.1)
            * scale.reshape([-1, 1, 1])
        )
        rows = F.layer_norm(x.transpose([0, 2, 3, 1]), channels, scale, bias, 1e-3)
        rows = F.gelu(F.linear(rows, self.weight(channels, 11, scale=0.2), self.weight(11)))
        return self.pick(by_hand, rows.transpose([0, 3, 1, 2]), F.softmax(x, self.pick(1, 2, 3)))

    def attention(self, x):
        q, k, v = paddle.split(self.pointwise(x, 18), [4, 4, -1], 1)
        scores = paddle.matmul(
            q.transpose([0, 2, 3, 1]), k.transpose([0, 2, 3, 1]), transpose_y=True
        )
        return paddle.matmul(F.softmax(scores * 0.2), v.transpose([0, 2, 3, 1])).transpose(
            [0, 3, 1, 2]
        )

    def crop_and_pad(self, x):
        padded = F.pad(x, [1, 2, 0, 3], value=self.pick(0.0, 0.0, 1.5))
        return self.pick(
            self.depthwise(padded),
            padded[:, :, 1:-1, ::2],
            padded[:, -1].unsqueeze(1),
            paddle.roll(x, [-2, 17], [2, 3]),
        )

    def empty_axis(self, x):
        if paddle.__version__ < "3.3":  # whose kernels take no empty tensor
            return x * 2
        nothing = self.pointwise(x, 3)[:, :, :, 1:1]
        return self.pick(
            lambda: x + nothing.sum([1, 3], keepdim=True),
            lambda: x + paddle.matmul(nothing, nothing, transpose_y=True).mean([1, 3], True),
            lambda: paddle.concat([F.relu(nothing), self.pointwise(x, 3)], 3),
        )()

    def masked(self, x):
        """A partial convolution, under a sparse mask that rounding cannot change."""
        x = self.pointwise(x, 16)
        rows, columns = (paddle.arange(paddle.shape(x)[axis]) for axis in (2, 3))
        mask = ((rows.unsqueeze(1) * 3 + columns) % 17 == 0).astype("float32") + paddle.zeros_like(
            x
        )
        total = F.conv2d(x * mask, self.weight(16, 16, 3, 3, scale=0.3), padding=1)
        count = F.conv2d(mask, paddle.ones([16, 16, 3, 3]), padding=1)
        return self.pick(total / (count + 1e-8), total + (count > 0).astype("float32"))

    def fresh_buffer(self, x):
        """Writes in place to what the predictor would take for a parameter."""
        channels, fill = x.shape[1], self.pick(0.0, 1.5)
        buffer, place = (
            paddle.full([2 * channels], fill),
            self.pick(slice(1, None, 2), slice(0, channels)),
        )
        buffer = paddle.static.setitem(buffer, place, buffer[place] + x.mean([0, 2, 3]))
        return x + buffer[channels // 2 :][:channels].reshape([1, channels, 1, 1])

    STEPS = (
        conv,
        batch_norm,
        activation,
        conv,
        residual,
        wide_3x3,
        branches,
        squeeze_excite,
        arithmetic,
        prelu,
        pool,
        resize,
        conv_transpose,
        concat,
        shuffle,
        reduce,
        normalise,
        attention,
        crop_and_pad,
        empty_axis,
        masked,
        fresh_buffer,
    )


@paddle.jit.not_to_static
def _replay(layer, x):
    graph, weights = RandomGraph(layer.seed), iter(layer.weights)

    def weight(*shape, scale=1.0, low=None):
        values = graph.values(shape, scale, low)
        if not layer.is_built:
            start = nn.initializer.Assign(values)
            layer.weights.append(layer.create_parameter(shape, default_initializer=start))
            return layer.weights[len(layer.weights) - 1]
        return next(weights)

    graph.weight, outputs = weight, []
    for _ in range(4):
        x = graph.pointwise(graph.pick(graph.residual, graph.concat, graph.squeeze_excite)(x))
        outputs.append(x * 2)
        graph.pick(*STATEMENTS)(x)
    return [*outputs, x]


class RandomLayer(nn.Layer):
    """Only dygraph shows what a statement that works in place means, so this one is a Layer."""

    def __init__(self, seed):
        super().__init__()
        self.seed, self.weights, self.is_built = seed, nn.ParameterList(), False
        self(paddle.ones([1, 8, 4, 4]))
        self.is_built = True

    def forward(self, x):
        return _replay(self, x)
