"""The cost of one callback on a small tensor."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from . import harness


def program(calls: int, ours: bool, legacy_ir: bool) -> Callable[[], object]:
    """One Executor.run of a chain of callbacks."""
    import paddle

    import paddle_ext

    paddle.enable_static()
    if legacy_ir:
        paddle.pir_utils.OldIrGuard().__enter__()
    main = paddle.static.Program()
    with paddle.static.program_guard(main, paddle.static.Program()):
        y = paddle.static.data("x", [4, 4])
        for _ in range(calls):
            if ours:
                y = paddle_ext.py_func(np.negative, y, paddle.static.InputSpec([4, 4]))
            else:
                out = main.current_block().create_var(dtype="float32", shape=[4, 4])
                y = paddle.static.py_func(lambda x: np.negative(np.array(x)), y, out)
    return partial(paddle.static.Executor().run, main, {"x": np.ones([4, 4], "float32")}, [y])


def cost() -> None:
    ours = {
        f"ours, {ir}": partial(program, ours=True, legacy_ir=ir != "PIR")
        for ir in ("legacy IR", "PIR")
    }
    stock = {"stock, legacy IR": partial(program, ours=False, legacy_ir=True)}
    one, many = harness.compare(ours, stock, [1, 21])
    each = {name: (many[name] - one[name]) / 20 for name in one}
    harness.table(
        "py_func on a 4 x 4 tensor (µs)",
        ["measure", *one, "ours / stock, legacy IR"],
        [
            [
                measure,
                *map(harness.micros, row.values()),
                f"{row['ours, legacy IR'] / row['stock, legacy IR']:.2f}",
            ]
            for measure, row in (("Executor.run with one call", one), ("each further call", each))
        ],
    )
