"""Saved models in a new process."""

import numpy as np
import paddle
from paddle.static import InputSpec

import paddle_ext as pe
from tests.support import process

SPEC = InputSpec([None], "float32")


def times(factor):
    return lambda x: x * factor


class Chain(paddle.nn.Layer):
    def __init__(self, calls):
        super().__init__()
        self.calls, self.zero = calls, self.create_parameter([1], is_bias=True)

    def forward(self, x):
        x = x + self.zero
        for function, name in self.calls:
            x = pe.py_func(function, x, SPEC, name=name)
        return x


@pe.numpy_op(SPEC)
def affine(x, factor, *, offset=0):
    return x * factor + offset


class Constants(paddle.nn.Layer):
    def forward(self, x):
        return affine(affine(x, 2.0), 3.0, offset=1)


def save(path, *calls):
    paddle.jit.save(Chain(calls), str(path), [SPEC])


def test_saved_models_find_only_functions_defined_again(tmp_path):
    save(tmp_path / "named", (times(2), "double"), (np.negative, None))
    save(tmp_path / "closures", (times(2), None), (times(3), None))
    save(tmp_path / "hostile", (times(1), "this.s"), (times(1), "builtins.print"))
    paddle.jit.save(Constants(), str(tmp_path / "constants"), [SPEC])
    code = """
        import sys, numpy as np, paddle, paddle_ext as pe
        from tests.support.modes import predict
        from tests.callbacks.test_processes import SPEC, times
        pe.load_ops()
        x = paddle.ones([2])
        def run(model):
            try:
                print(paddle.jit.load(model)(x).tolist())
            except RuntimeError as error:
                print(str(error).partition("LookupError: ")[2].partition(";")[0])

        run("named")
        pe.numpy_op(SPEC, name="double")(times(2))
        pe.numpy_op(SPEC)(np.negative)
        run("named")
        print(predict("named", x.numpy())[0].tolist())
        pe.numpy_op(SPEC)(times(2))
        run("closures")
        run("hostile")
        print("this" in sys.modules)
        run("constants")
    """
    assert process.python(code, cwd=tmp_path).splitlines() == [
        "py_func: the model calls 'double', which this process has not defined",
        "[-2.0, -2.0]",
        "[-2.0, -2.0]",
        f"py_func: the model calls '{__name__}.times.<locals>.<lambda>', and several functions go by that name",
        "py_func: the model calls 'this.s', which this process has not defined",
        "False",
        "[7.0, 7.0]",
    ]
