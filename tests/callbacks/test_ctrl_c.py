"""Ctrl-C in callbacks and in long kernels."""

import signal
import textwrap

import pytest

from tests.callbacks import ctrl_c_cases
from tests.support import process

pytestmark = pytest.mark.slow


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
        from paddle_ext._native.library import library
        signal.signal(signal.SIGINT, signal.default_int_handler)
        def press(*_):
            raise KeyboardInterrupt
        # Injected where Python raises it for a signal that lands during this C call.
        library().paddle_ext_call_returned.errcheck = press
        paddle.enable_static()
        y = pe.py_func(np.tanh, paddle.static.data("x", [1]), paddle.static.InputSpec([1]))
        try:
            paddle.static.Executor().run(feed={"x": np.float32([1])}, fetch_list=[y])
        except KeyboardInterrupt:
            print("stopped")
    """
    assert process.python(code) == "stopped\n"


@pytest.mark.parametrize("way", ["dygraph", "to_static"])
def test_ctrl_c_in_a_backward_pass_of_a_process_that_only_trains(way):
    code = """
        import signal, sys, paddle, paddle_ext as pe
        from tests.callbacks.ctrl_c_cases import press_inside_the_next_op
        from tests.training.test_regions import traced
        signal.signal(signal.SIGINT, signal.default_int_handler)
        prepare = traced if sys.argv[1] == "to_static" else pe.accelerate
        model = prepare(paddle.nn.Sequential(paddle.nn.Linear(2048, 2048)))
        x = paddle.ones([4096, 2048])
        x.stop_gradient = False
        model(x).sum().backward()
        loss = model(x).sum()
        press_inside_the_next_op(0.1)
        try:
            loss.backward()
        except KeyboardInterrupt:
            print("stopped")
    """
    assert process.python(code, way) == "stopped\n"


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    printed = process.finish(
        process.start("-m", ctrl_c_cases.__name__, cwd=tmp_path_factory.mktemp("ctrl_c"))
    )[0]
    return dict(line.split(": ", 1) for line in printed.splitlines())


@pytest.mark.parametrize("case", ctrl_c_cases.STOPPED)
def test_ctrl_c_is_delivered(outcomes, case):
    assert outcomes[case] == "KeyboardInterrupt"


@pytest.mark.parametrize("case", ctrl_c_cases.FINISHED)
def test_work_that_ctrl_c_is_not_meant_for_is_finished(outcomes, case):
    assert outcomes[case] == "right"
