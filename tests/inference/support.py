"""Exports models, and compares their optimised forms with Paddle's own results."""

import contextlib
import gc

import numpy as np
import paddle
from paddle import nn

from paddle_ext._native.library import library
from paddle_ext.inference.profiling import observing
from paddle_ext.inference.saved import drafting
from tests.support import modes


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, "float32")


class Calling(nn.Layer):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def with_statistics(model, *arrays):
    """Untrained norms hide folding mistakes, so they get random weights and a batch's statistics."""
    norms = [layer for layer in model.sublayers() if "Norm" in type(layer).__name__]
    model.eval()
    for layer in norms:
        for name, low in (("weight", 0.5), ("bias", -0.5)):
            if (parameter := getattr(layer, name, None)) is not None:
                parameter.set_value(paddle.uniform(parameter.shape, min=low, max=low + 1))
        if hasattr(layer, "_momentum"):
            layer._momentum = 0.1
            layer.train()
    with paddle.no_grad():
        model(*map(paddle.to_tensor, arrays))
    model.eval()
    return model


def small_network():
    model = nn.Sequential(
        *(nn.Conv2D(3, 16, 3, 2, 1), nn.BatchNorm2D(16), nn.Hardswish()),
        *(nn.Conv2D(16, 16, 3, 1, 1, groups=16), nn.BatchNorm2D(16), nn.ReLU6()),
        *(nn.Conv2D(16, 10, 1), nn.AdaptiveAvgPool2D(1), nn.Flatten(), nn.Linear(10, 5)),
    )
    return with_statistics(model, noise(4, 3, 8, 8))


def export(model, prefix, *shapes):
    paddle.jit.save(model, str(prefix), [paddle.static.InputSpec(shape) for shape in shapes])
    return prefix


def export_function(static_mode, function, prefix, *shapes):
    with modes.program(static_mode) as (main, startup):
        inputs = [paddle.static.data(f"x{i}", shape) for i, shape in enumerate(shapes)]
        outputs = paddle.utils.flatten(function(*inputs))
        # Paddle 3.0's predictor opens no model without a weight.
        if paddle.__version__.startswith("3.0") and not main.global_block().all_parameters():
            one = nn.initializer.Constant(1)
            weight = paddle.static.create_parameter([1], "float32", default_initializer=one)
            outputs[0] = (
                (outputs[0].astype("float32") * weight).astype(outputs[0].dtype)
                if outputs[0].dtype != weight.dtype
                else outputs[0] * weight
            )
        executor = paddle.static.Executor()
        executor.run(startup)
        paddle.static.save_inference_model(str(prefix), inputs, outputs, executor)
    return prefix


def optimised(prefix):
    """Returns the prefix of the result, and the report."""
    target = prefix.parent / f"{prefix.name} optimised"
    with drafting(prefix, target) as draft:
        return target / prefix.name, draft.report


def plain_predictor(prefix):
    """Paddle's own kernels. With oneDNN it fails on some models, so that is no reference."""
    config = modes.predictor_config(prefix)
    config.disable_mkldnn()
    config.switch_ir_optim(False)
    config.delete_pass("constant_folding_pass")  # it would keep one call's writes for the next
    return paddle.inference.create_predictor(config)


def both(folder, function, *shapes, ir=modes.DEFAULT_IR):
    """Predictors of the stock graph and of the optimised one, and the report."""
    source = export_function(ir, function, folder / "stock" / "model", *shapes)
    target, report = optimised(source)
    return plain_predictor(source), modes.open_predictor(target), report


def count_packed_models():
    gc.collect()
    return library().paddle_ext_count_packed_models()


def assert_agree(results, expected, tolerance=2e-5):
    results, expected = ([np.asarray(y) for y in arrays] for arrays in (results, expected))
    assert [y.shape for y in results] == [y.shape for y in expected]
    for result, value in zip(results, expected):
        scale = np.abs(value[np.isfinite(value)]).max(initial=1e-3)
        np.testing.assert_allclose(result, value, rtol=0, atol=tolerance * scale)


@contextlib.contextmanager
def steps():
    """Yields a list that receives the label of each step that an optimised model runs."""
    labels = []
    with observing(lambda step: labels.append(step.label)):
        yield labels
