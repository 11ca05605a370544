"""Writes random graphs, with Paddle's results, as check_network.cc reads them."""

from unittest import mock

import numpy as np
import paddle

from paddle_ext._ir import text
from tests.inference.graphs import ACTIVATIONS, RandomGraph
from tests.inference.support import export_function, optimised, plain_predictor
from tests.support import modes

# A checker runs one region, and a write in place may cut a graph in two.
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


@mock.patch.object(RandomGraph, "STEPS", STEPS)
def write_graphs(folder, rounds=1):
    """In each round, one for each kind of step, with random steps around it. Returns their prefixes."""
    prefixes = []
    for seed, step in enumerate((*STEPS, indexed) * rounds):
        graph, prefix = RandomGraph(seed), folder / str(seed) / "model"
        # One is tall enough for its layers to run a few rows at a time.
        shape = (
            (1, 3, 300, 23) if step is RandomGraph.residual else (2, graph.pick(3, 8, 19), 9, 11)
        )

        def network(x, graph=graph, step=step):
            if step is indexed:
                return indexed(x)
            with mock.patch("tests.inference.graphs.ACTIVATIONS", ACTIVATIONS[:-1]):
                y = step(graph, graph.build(step(graph, x), 2 * (x.shape[1] != 3))[0])
            return paddle.tanh(y)

        export_function(modes.DEFAULT_IR, network, prefix, [None, shape[1], None, None])
        with mock.patch.object(text, "write", wraps=text.write) as write:
            optimised(prefix)
        graph_text, weights = text.write(*write.call_args.args)
        x = np.sin(np.arange(np.prod(shape), dtype="float32")).reshape(shape)
        prefix.with_suffix(".graph").write_text(graph_text)
        weights.tofile(prefix.with_suffix(".weights"))
        np.int64(shape).tofile(prefix.with_suffix(".shape"))
        modes.predict(plain_predictor(prefix), x)[0].tofile(prefix.with_suffix(".expected"))
        prefixes.append(prefix)
    return prefixes
