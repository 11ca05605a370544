"""Writes random graphs, as check_network.cc and check_training.cc read them."""

from unittest import mock

import numpy as np
import paddle
from paddle import nn

import paddle_ext as pe
from paddle_ext import _paddle
from paddle_ext.inference.model_file import graph_in
from paddle_ext.training.regions import definition
from paddle_ext.training.to_static import calls
from tests.inference.graphs import ACTIVATIONS, RandomGraph
from tests.inference.support import export_function, plain_predictor
from tests.inference.test_detection import multiclass_nms
from tests.support import modes
from tests.training.graphs import RandomModel

# That step needs Paddle.
STEPS = tuple(step for step in RandomGraph.STEPS if step is not RandomGraph.fresh_buffer)


def indexed(x):
    """The ops on integers. They read the input itself, so that rounding cannot change a choice."""
    best, rows = x.argmax(1), (x[:, :2, 0, 0] * 1.9).astype("int64")
    parts = [
        paddle.nn.functional.one_hot(best, x.shape[1]).transpose([0, 3, 1, 2]),
        x.cumsum(1) + x.cumsum(3) + x.topk(3)[0].sum(3, keepdim=True),
        x.flatten(1).topk(70)[0].mean() + paddle.gather_nd(x, rows).mean(),
        (x.argmin(3, True) // 2 + (x > 0).astype("int64").sum(2, keepdim=True)).astype("float32"),
    ]
    return paddle.where(x < 0.5, parts[0] + parts[1], parts[2] + parts[3]) / 20


def looping(x):
    """A branch, a buffer, a growing tensor and a list, in a loop."""

    def body(step, buffer, cache, parts):
        y = paddle.static.nn.cond(
            step[0] % 2 == 0, lambda: x[:, step[0]].exp(), lambda: x[:, 0] * 2
        )
        buffer = paddle.static.setitem(buffer, (slice(None), step[0]), y)
        paddle.tensor.array_write(y, step, parts)
        return step + 1, buffer, paddle.concat([cache, y.floor()], 1), parts

    start = [paddle.zeros([1], "int64"), x * 0, x[:, 0] + 1, paddle.tensor.create_array("float32")]
    _, buffer, cache, parts = paddle.static.nn.while_loop(lambda step, *_: step < 3, body, start)
    return buffer + cache.mean() + paddle.stack(parts).mean()


def detecting(x):
    corners = x[:, :2].flatten(2).transpose([0, 2, 1]) * 5
    boxes = paddle.concat([corners, corners + 3], 2)
    found, _, counts = multiclass_nms(boxes, x.flatten(2), keep_top_k=6)
    crops = paddle.vision.ops.roi_align(x, found[:, 2:], counts, 2)
    lengths = counts.astype("int64") % 3 + 1
    scores, _ = paddle.text.viterbi_decode(x[:, 0, :, :3], x[0, 0, :3, :3], lengths)
    best = scores.cast("float32").sum()  # Paddle declares them to be integers
    return x + crops.mean() + best + paddle.masked_select(x, x > 0.5).mean()


def with_large_filters(x):
    graph = RandomGraph(0)
    wide = graph.pointwise(paddle.nn.functional.interpolate(x, scale_factor=4), 19)
    y = paddle.nn.functional.conv2d(wide.tanh(), graph.weight(21, 19, 7, 7), padding=3)
    return y * y.mean([2, 3], keepdim=True)


def attending(x):
    tokens = x.flatten(2).transpose([0, 2, 1]).tile([1, 3, 1])
    scores = paddle.matmul(tokens, tokens * 0.3, transpose_y=True) + tokens[:, None, :, 0]
    return paddle.nn.functional.softmax(scores) @ tokens


WHOLE_GRAPHS = (indexed, looping, detecting, with_large_filters, attending)


@mock.patch.object(RandomGraph, "STEPS", STEPS)
def write_graphs(folder, seeds):
    """Each seed takes the next kind of step, with random steps around it. Returns the prefixes."""
    prefixes = []
    for seed in seeds:
        step = (*STEPS, *WHOLE_GRAPHS)[seed % (len(STEPS) + len(WHOLE_GRAPHS))]
        graph, prefix = RandomGraph(seed), folder / str(seed) / "model"
        # One is tall enough for its layers to run a few rows at a time.
        shape = (
            (1, 3, 300, 23) if step is RandomGraph.residual else (2, graph.pick(3, 8, 19), 9, 11)
        )

        def network(x, graph=graph, step=step):
            if step in WHOLE_GRAPHS:
                return step(x)
            with mock.patch("tests.inference.graphs.ACTIVATIONS", ACTIVATIONS[:-1]):
                y = step(graph, graph.build(step(graph, x), 2 * (x.shape[1] != 3))[0])
            return paddle.tanh(y)

        export_function(modes.DEFAULT_IR, network, prefix, [None, shape[1], None, None])
        pe.export(prefix, prefix.with_suffix(".pext"))
        graph_text, weights = graph_in(prefix.with_suffix(".pext").read_bytes())
        x = np.sin(np.arange(np.prod(shape), dtype="float32")).reshape(shape)
        prefix.with_suffix(".graph").write_text(graph_text)
        weights.tofile(prefix.with_suffix(".weights"))
        np.int64(shape).tofile(prefix.with_suffix(".shape"))
        modes.predict(plain_predictor(prefix), x)[0].tofile(prefix.with_suffix(".expected"))
        prefixes.append(prefix)
    return prefixes


def between_norms(inputs, outputs, taps, stride=1, groups=1):
    conv = nn.Conv2D(inputs, outputs, taps, stride, taps // 2, groups=groups)
    return nn.Sequential(nn.BatchNorm2D(inputs), nn.Swish(), conv, nn.BatchNorm2D(outputs))


def training_models():
    """Yields each with its input's shape. The random ones are too narrow for some kernels."""
    for seed in range(16):
        model = RandomModel(seed)
        yield model, model.shape
    yield between_norms(17, 19, 3), (2, 17, 19, 20)  # Winograd
    yield between_norms(192, 192, 3), (2, 192, 7, 6)  # weight-stationary Winograd
    yield between_norms(65, 193, 3, 2), (2, 65, 5, 6)  # weight-stationary im2col
    yield between_norms(257, 259, 1), (2, 257, 3, 5)
    yield nn.MultiHeadAttention(18, 2, dropout=0.1), (2, 101, 18)
    yield between_norms(37, 37, 5, 2, groups=37), (3, 37, 13, 18)


def write_training_graph(prefix, model, shape):
    replace = calls.replace_regions

    def replace_and_write_shapes(graph, trains):
        replace(graph, trains)
        (region,) = (n for n in _paddle.read_graph(graph.program).blocks[0] if "region" in n.type)
        numbers = [n for x in region.inputs for n in (len(x.shape), *x.shape)]
        np.int64(numbers).tofile(prefix.with_suffix(".shapes"))

    x = paddle.ones(shape)
    x.stop_gradient = False
    with (
        mock.patch.object(calls, "replace_regions", replace_and_write_shapes),
        mock.patch.object(calls, "find_fault", return_value=None),  # only the graph is wanted
        mock.patch.object(definition, "_number_of", wraps=definition._number_of) as define,
    ):
        paddle.jit.to_static(pe.accelerate(model), full_graph=True)(x)
    graph_text, constants = define.call_args.args[:2]
    prefix.with_suffix(".graph").write_text(graph_text)
    prefix.with_suffix(".weights").write_bytes(constants)
    return prefix


def write_training_graphs(folder):
    """Returns their prefixes."""
    return [
        write_training_graph(folder / str(index), model, shape)
        for index, (model, shape) in enumerate(training_models())
    ]
