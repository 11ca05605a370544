"""Saved models in a new process, and Ctrl-C."""

import signal
import textwrap

import numpy as np
import paddle
import pytest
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


def save(path, *calls):
    paddle.jit.save(Chain(calls), str(path), [SPEC])


def test_saved_models_find_only_functions_defined_again(tmp_path):
    save(tmp_path / "named", (times(2), "double"), (np.negative, None))
    save(tmp_path / "closures", (times(2), None), (times(3), None))
    save(tmp_path / "hostile", (times(1), "this.s"), (times(1), "builtins.print"))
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
    """
    assert process.python(code, cwd=tmp_path).splitlines() == [
        "py_func: the model calls 'double', which this process has not defined",
        "[-2.0, -2.0]",
        "[-2.0, -2.0]",
        f"py_func: the model calls '{__name__}.times.<locals>.<lambda>', and several functions go by that name",
        "py_func: the model calls 'this.s', which this process has not defined",
        "False",
    ]


@pytest.mark.parametrize("on_main_thread", [False, True])
def test_ctrl_c_stops_an_endless_loop(on_main_thread):
    code = """
        import itertools, signal, sys, time, numpy as np, paddle, paddle_ext as pe
        signal.signal(signal.SIGINT, signal.default_int_handler)
        steps = itertools.count()
        def step(x):
            if next(steps) == 3:
                print("running", flush=True)
            time.sleep(0.01)
            return x
        def loop(x):
            return paddle.static.nn.while_loop(lambda x: x > 0, lambda x: [pe.py_func(step, x, spec)], [x])[0]
        spec = paddle.static.InputSpec([1])
        paddle.enable_static()
        y, executor = loop(paddle.static.data("x", [1])), paddle.static.Executor()
        try:
            executor.run(feed={"x": np.float32([1])}, fetch_list=[y])
        except KeyboardInterrupt:
            print("stopped", executor.run(feed={"x": np.float32([-1])}, fetch_list=[y])[0])
    """
    env = {"FLAGS_enable_pir_in_executor_trace_run": int(on_main_thread)}
    child = process.start("-c", textwrap.dedent(code), env=env)
    assert child.stdout.readline() == "running\n"
    child.send_signal(signal.SIGINT)
    assert process.finish(child)[0] == "stopped [-1.]\n"


def test_ctrl_c_just_after_a_callback_has_returned_is_not_lost():
    code = """
        import signal, numpy as np, paddle, paddle_ext as pe
        signal.signal(signal.SIGINT, signal.default_int_handler)
        def press(*_):
            raise KeyboardInterrupt
        # Injected where Python raises it for a signal that lands during this C call.
        pe._library.library().paddle_ext_call_returned.errcheck = press
        paddle.enable_static()
        y = pe.py_func(np.tanh, paddle.static.data("x", [1]), paddle.static.InputSpec([1]))
        try:
            paddle.static.Executor().run(feed={"x": np.float32([1])}, fetch_list=[y])
        except KeyboardInterrupt:
            print("stopped")
    """
    assert process.python(code) == "stopped\n"
