"""A program that has Ctrl-C pressed in many situations, and prints how each one ended."""

import concurrent.futures
import ctypes
import functools
import os
import signal
import time

import numpy as np
import paddle
from paddle.static import InputSpec

import paddle_ext as pe
from tests.support import modes

BOX = np.float32([[0, 0, 1, 1]])
ENDLESS = 2_000_000  # boxes: comparing them all would outlast the test's patience


def press_inside_the_next_op(seconds=0.5):
    """Counts CPU time, so that a busy machine cannot make it early, and needs no GIL to fire."""
    # A sigevent for SIGEV_THREAD_ID, since Linux hands a real Ctrl-C to the main thread.
    event = (ctypes.c_int * 16)(0, 0, signal.SIGINT, 4, os.getpid())
    timer, library = ctypes.c_void_p(), ctypes.CDLL("librt.so.1")
    assert library.timer_create(time.CLOCK_PROCESS_CPUTIME_ID, event, ctypes.byref(timer)) == 0
    assert library.timer_settime(timer, 0, (ctypes.c_long * 4)(0, 0, 0, int(seconds * 1e9)), 0) == 0


def best_partners(boxes):
    return pe.bbox_match(boxes, boxes, "ciou")[1]


class Matcher(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        self.zero = self.create_parameter([1], is_bias=True)  # the predictor wants a parameter

    def forward(self, boxes):
        return best_partners(boxes + self.zero)


def matcher(mode):
    """A function of an array."""
    spec = InputSpec([None, 4])
    if mode in modes.STATIC:
        with modes.program(mode) as (main, _):
            index = best_partners(paddle.static.data("boxes", spec.shape))
            executor = paddle.static.Executor()

        def run(boxes):
            with modes.program(mode):
                return executor.run(main, {"boxes": boxes}, [index])[0]

        return run
    if mode == "predictor":
        paddle.jit.save(Matcher(), "matcher", [spec])
        graph = "matcher.json" if modes.HAS_PIR else "matcher.pdmodel"
        config = paddle.inference.Config(graph, "matcher.pdiparams")
        predictor = paddle.inference.create_predictor(config)

        def predict(boxes):
            predictor.get_input_handle("boxes").copy_from_cpu(boxes)
            predictor.run()
            return predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu()

        return predict
    layer = Matcher()
    if mode == "to_static":
        layer = paddle.jit.to_static(layer, [spec], full_graph=True)
    return lambda boxes: layer(paddle.to_tensor(boxes)).numpy()


def long_match(mode, threads=1):
    pe.set_num_threads(threads)
    run, boxes = matcher(mode), BOX.repeat(ENDLESS, 0)
    run(BOX)
    press_inside_the_next_op()
    try:
        run(boxes)
    except KeyboardInterrupt:
        assert run(BOX).tolist() == [0]
        return "KeyboardInterrupt"


def long_network():
    """Whole, it would take some minutes."""
    layer = paddle.nn.Conv2D(64, 64, 7, padding=3)
    model = paddle.nn.Sequential(*[layer, paddle.nn.Tanh()] * 150)
    paddle.jit.save(model, "long/model", [InputSpec([None, 64, None, None])])
    pe.optimize_saved("long", "optimised")
    predictor = modes.open_predictor("optimised/model")
    images = np.ones((4, 64, 256, 256), "float32")
    modes.predict(predictor, images[:1, :, :1, :1].copy())  # Paddle's own start-up sees no Ctrl-C
    start = time.monotonic()
    press_inside_the_next_op()
    try:
        modes.predict(predictor, images)
    except KeyboardInterrupt:
        return "KeyboardInterrupt" if time.monotonic() - start < 30 else "too late"


class Recurrence(paddle.nn.LSTM):
    def __init__(self):
        super().__init__(1, 1024)

    def forward(self, x):
        return paddle.nn.LSTM.forward(self, x)[0]


class Gram(paddle.nn.PReLU):
    def forward(self, x):
        rows = (x[0] * self._weight).tile([1, 6144])
        return paddle.matmul(rows, rows, transpose_y=True)


def one_long_op(make, length):
    """Whole, it would take several seconds."""
    name = make.__name__
    paddle.jit.save(make(), f"{name}/model", [InputSpec([1, None, 1])])
    pe.optimize_saved(name, f"optimised {name}")
    predictor, x = modes.open_predictor(f"optimised {name}/model"), np.ones((1, length, 1), "f")
    modes.predict(predictor, x[:, :1])
    start = time.process_time()
    press_inside_the_next_op(0.9)
    try:
        modes.predict(predictor, x)
    except KeyboardInterrupt:
        return "KeyboardInterrupt" if time.process_time() - start < 1.9 else "too late"


class Chain(paddle.nn.Layer):
    """Four callbacks in a row, of which the first to run one way presses Ctrl-C."""

    def __init__(self, forward_presses):
        super().__init__()
        self.calls = []
        functions = (self.slow, None) if forward_presses else (np.positive, self.slow)
        self.op = pe.numpy_op(InputSpec([1]), functions[1])(functions[0])

    def slow(self, *arrays):
        self.calls.append(arrays)
        if len(self.calls) == 1:
            os.kill(os.getpid(), signal.SIGINT)
        time.sleep(0.2)  # the signal may reach another thread, a moment later
        return arrays[-1]

    def forward(self, x):
        return self.op(self.op(self.op(self.op(x))))


def callback(mode, way):
    x, chain = paddle.to_tensor([1.0], stop_gradient=False), Chain(way == "forward")
    run = chain if mode == "dygraph" else paddle.jit.to_static(chain, full_graph=True)
    try:
        y = run(x)
        y.backward() if way == "backward" else paddle.grad(y, x)
    except KeyboardInterrupt:
        return "KeyboardInterrupt" if len(chain.calls) == 1 else "too late"
    return "finished"


def distinct_boxes():
    corners = np.arange(30_000, dtype="float32")[:, None]
    return BOX + corners


def verdict(indices, was_pressed):
    return "right" if was_pressed and indices.tolist() == list(range(len(indices))) else "wrong"


def own_handler(mode):
    run, boxes, presses = matcher(mode), distinct_boxes(), []
    run(BOX)
    signal.signal(signal.SIGINT, lambda *_: presses.append(1))
    press_inside_the_next_op(0.05)
    return verdict(run(boxes), presses == [1])


def own_handler_and_callbacks(mode):
    presses = []
    signal.signal(signal.SIGINT, lambda *_: presses.append(1))
    return "right" if callback(mode, "backward") == "finished" and presses == [1] else "wrong"


def other_thread(mode):
    run, boxes = matcher(mode), distinct_boxes()
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        pool.submit(run, BOX).result()
        result = pool.submit(run, boxes)
        press_inside_the_next_op(0.05)
        try:
            result.result()
        except KeyboardInterrupt:
            return verdict(result.result(), True)


STOPPED = {
    **{
        f"bbox_match in {mode}": functools.partial(long_match, mode)
        for mode in ("dygraph", *modes.STATIC, "to_static", "predictor")
    },
    "an optimised network": long_network,
    "a long LSTM": functools.partial(one_long_op, Recurrence, 16_000),
    "a large product": functools.partial(one_long_op, Gram, 7000),
    "bbox_match on three threads": functools.partial(long_match, "dygraph", 3),
    **{
        f"a callback's {way} in {mode}": functools.partial(callback, mode, way)
        for mode in ("dygraph", "to_static")
        for way in ("forward", "backward", "grad")
    },
}
FINISHED = {
    f"{case.__name__} in {mode}": functools.partial(case, mode)
    for case in (own_handler, own_handler_and_callbacks, other_thread)
    for mode in ("dygraph", "to_static")
}

if __name__ == "__main__":
    for name, case in {**STOPPED, **FINISHED}.items():
        signal.signal(signal.SIGINT, signal.default_int_handler)
        pe.set_num_threads(1)
        print(f"{name}: {case()}", flush=True)
