"""Trains a static program to recover an edge filter from its inputs and outputs."""

import numpy as np
import paddle

import paddle_ext as pe

SOBEL = np.array([[1, 0, -1], [2, 0, -2], [1, 0, -1]], "float32")


def main() -> None:
    paddle.enable_static()
    paddle.seed(0)
    program, startup = paddle.static.Program(), paddle.static.Program()
    with paddle.static.program_guard(program, startup):
        images = paddle.static.data("images", [None, 3, 32, 32])
        edges = paddle.static.data("edges", [None, 3, 30, 30])
        weight = paddle.static.create_parameter([3, 1, 3, 3], "float32")
        loss = paddle.nn.functional.mse_loss(pe.depthwise_conv2d(images, weight), edges)
        paddle.optimizer.SGD(learning_rate=0.3).minimize(loss)

    executor = paddle.static.Executor()
    executor.run(startup)
    rng = np.random.default_rng(0)
    for step in range(41):
        batch = rng.standard_normal((8, 3, 32, 32), "float32")
        windows = np.lib.stride_tricks.sliding_window_view(batch, (3, 3), axis=(2, 3))
        feed = {"images": batch, "edges": (windows * SOBEL).sum((-2, -1))}
        value, learned = executor.run(program, feed, [loss, weight])
        if step % 10 == 0:
            print(f"step {step:2}  loss {value:.6f}")
    print("learned filter:", (learned[0, 0].round(2) + 0).tolist())


if __name__ == "__main__":
    main()
