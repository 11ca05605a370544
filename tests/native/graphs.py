"""Writes random graphs, with Paddle's results, as check_network.cc reads them."""

from unittest import mock

import numpy as np
import paddle

from paddle_ext.inference import text
from tests.inference.graphs import ACTIVATIONS, RandomGraph
from tests.inference.support import export_function, optimised, plain_predictor
from tests.support import modes


def write_graphs(folder, rounds=1):
    """In each round, one for each kind of step, with random steps around it. Returns their prefixes."""
    prefixes = []
    for seed, step in enumerate(RandomGraph.STEPS * rounds):
        graph, prefix = RandomGraph(seed), folder / str(seed) / "model"
        # One is tall enough for its layers to run a few rows at a time.
        shape = (
            (1, 3, 300, 23) if step is RandomGraph.residual else (2, graph.pick(3, 8, 19), 9, 11)
        )

        def network(x, graph=graph, step=step):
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
