"""Random models, of every op that a region can train."""

import random

import paddle
from paddle import nn
from paddle.nn import functional as F

ACTIVATIONS = [
    F.relu,
    F.relu6,
    F.hardswish,
    F.hardsigmoid,
    F.swish,
    F.gelu,
    F.sigmoid,
    F.leaky_relu,
    paddle.tanh,
]


class RandomModel(nn.Layer):
    """Each step maps the images so far to one more. The last two are the outputs."""

    def __init__(self, seed):
        super().__init__()
        self.draw, self.parts, self.steps = random.Random(seed), nn.LayerList(), []
        self.shape = [
            self.draw.choice(options)
            for options in ([2, 3, 5], [3, 8, 17], range(6, 20), range(6, 20))
        ]
        seen = [paddle.zeros(self.shape)]
        kinds = [getattr(self, name) for name in dir(self) if name.startswith(("a_", "an_"))]
        for kind in [
            self.a_convolution,
            *self.draw.choices([*kinds, self.a_convolution] + [self.a_block] * 5, k=7),
        ]:
            at = self.draw.choice([-1, -1, -1, self.draw.randrange(len(seen))])
            self.steps.append((kind(*seen[at].shape[1:]), at))
            seen.append(self.steps[-1][0](seen[at]))
        for parameter in self.parameters():
            parameter.stop_gradient |= parameter.ndim > 1 and self.draw.random() < 0.15

    def forward(self, x):
        seen = [x]
        for function, at in self.steps:
            seen.append(function(seen[at]))
        return seen[-2:]

    def own(self, layer):
        self.parts.append(layer)
        return layer

    def a_convolution(self, c, h, w):
        pick = self.draw.choice
        groups = pick([1, 1, c, c, pick([n for n in range(1, c + 1) if c % n == 0])])
        outputs = (
            pick([3, 8, 17, 32])
            if groups == 1
            else groups * pick([1, 1, 1, 2] if groups == c else [1, 3, 8])
        )
        taps, dilation = pick([1, 1, 3, 3, 5, 2, (1, 3)]), pick([1, 1, 1, 2])
        padding = (
            pick(["SAME", 4, [1, 3]]) if min(h, w) < 9 else pick([0, 1, 1, 2, "SAME", [0, 1, 2, 0]])
        )
        padding = 4 if min(h, w) < 7 and padding == [1, 3] else padding
        stride = pick([1, 1, 1, 2, (1, 2), 3])
        return self.own(
            nn.Conv2D(
                c, outputs, taps, stride, padding, dilation, groups, bias_attr=pick([None, False])
            )
        )

    def a_transposed_convolution(self, c, h, w):
        stride, groups = self.draw.choice([1, 2]), self.draw.choice([1, c])
        outputs, taps = 8 if groups == 1 else c, self.draw.choice([2, 3])
        return self.own(
            nn.Conv2DTranspose(
                c, outputs, taps, stride, taps - 2, self.draw.randrange(stride), groups=groups
            )
        )

    def a_norm(self, c, h, w):
        return self.own(
            nn.BatchNorm2D(c, use_global_stats=self.draw.random() < 0.25 or h * w < 4 or None)
        )

    def a_group_norm(self, c, h, w):
        return self.own(nn.GroupNorm(1, c, 0.01))

    def a_function(self, c, h, w):
        others = [
            lambda x: x * F.sigmoid(x),
            lambda x: (x * x + 1).sqrt().log(),
            lambda x: x.erf() / (2 + (-x * x).exp()),
        ]
        return self.draw.choice([*ACTIVATIONS, *others, lambda x: x + x.detach() * x])

    def a_block(self, c, h, w):
        conv, activate = self.a_convolution(c, h, w), self.draw.choice(ACTIVATIONS)
        norm = self.a_norm(*conv(paddle.zeros([1, c, h, w])).shape[1:])
        return lambda x: activate(norm(conv(x)))

    def a_residual(self, c, h, w):
        first, second = (self.own(nn.Conv2D(*sides, 3, padding=1)) for sides in ((c, 16), (16, c)))
        norms = self.a_norm(16, h, w), self.a_norm(c, h, w)
        return lambda x: F.relu(x + norms[1](second(F.relu(norms[0](first(x))))))

    def a_shared_layer(self, c, h, w):
        conv = self.own(nn.Conv2D(c, c, 1))
        return lambda x: conv(paddle.tanh(conv(x))) - x

    def a_gate(self, c, h, w):
        conv = self.own(nn.Conv2D(c, c, 1))
        return lambda x: x * F.hardsigmoid(conv(F.adaptive_avg_pool2d(x, 1)))

    def a_pool(self, c, h, w):
        return self.draw.choice(
            [
                lambda x: F.max_pool2d(x, 3, 2, 1),
                lambda x: F.avg_pool2d(x, 3, 1, 1),
                lambda x: F.avg_pool2d(x, 3, 2, 1, exclusive=False),
                lambda x: F.adaptive_avg_pool2d(x, [3, 4]),
            ]
        )

    def a_resize(self, c, h, w):
        mode = self.draw.choice(["nearest", "bilinear"])
        aligns = mode == "bilinear" and self.draw.random() < 0.5
        return lambda x: F.interpolate(x, [h + 3, 8], mode=mode, align_corners=aligns)

    def a_warp(self, c, h, w):
        flow = self.own(nn.Conv2D(c, 2, 1))
        return lambda x: F.grid_sample(x, paddle.tanh(flow(x)).transpose([0, 2, 3, 1]) * 1.2)

    def an_extreme(self, c, h, w):
        return lambda x: x - F.mish(x.max(1, keepdim=True)) + x[:, :, ::2].min(2, keepdim=True)

    def a_shuffle(self, c, h, w):
        conv = self.own(nn.Conv2D(c - 1 or 1, c + 1, 1))

        def shuffle(x):
            kept, changed = paddle.split(x, [1, -1], 1) if c > 1 else (x, x)
            both = paddle.concat([kept, conv(changed), x], 1)
            return both.reshape([0, 2, c + 1, h, w]).transpose([0, 2, 1, 3, 4]).flatten(1, 2)

        return shuffle

    def a_move(self, c, h, w):
        return self.draw.choice(
            [
                lambda x: F.pad(x, [1, 0, 2, 1])[:, :, 1:, :-1],
                lambda x: x[:, :1] + x[:, -1:] * x.mean(1, keepdim=True),
                lambda x: paddle.roll(x, 2, 3).transpose([0, 1, 3, 2]),
                lambda x: paddle.concat([x[:, :, : h // 2 + 1], x[:, :, h // 3 :]], 2),
                lambda x: x.sum(3, keepdim=True).tile([1, 1, 1, 5]) / w,
            ]
        )

    def a_transformer(self, c, h, w):
        norm, mix, back = map(self.own, [nn.LayerNorm(c, 1e-3), nn.Linear(c, 24), nn.Linear(8, c)])

        def attend(x):
            rows = x.flatten(2).transpose([0, 2, 1])
            qkv = mix(norm(rows)).reshape([0, 0, 3, 2, 4]).transpose([2, 0, 3, 1, 4])
            weights = F.softmax(paddle.matmul(qkv[0], qkv[1], transpose_y=True) * 0.5)
            mixed = (weights @ qkv[2]).transpose([0, 2, 1, 3]).flatten(2)
            return (rows + back(F.gelu(mixed))).transpose([0, 2, 1]).reshape([0, c, h, w])

        return attend
