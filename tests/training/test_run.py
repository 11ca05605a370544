"""``python -m paddle_ext run --accelerate``, and the profile of a step."""

import sys

import numpy as np
import paddle
import pytest
from paddle import nn

import paddle_ext as pe
from tests.support import modes, process
from tests.training.twins import normal, step

PROGRAM = """
import pickle, sys
import paddle
from paddle import nn

paddle.seed(0)
model = nn.Sequential(nn.Conv2D(3, 8, 3), nn.BatchNorm2D(8), nn.ReLU(), nn.Conv2D(8, 8, 3, groups=8))
optimizer = paddle.optimizer.AdamW(0.01, parameters=model.parameters())
x = paddle.randn([4, 3, 20, 20])
for turn in range(6):
    if turn == 4:
        paddle.jit.to_static(model, full_graph=True)
    loss = (model(x).cumsum(1) - 1).square().mean()
    loss.backward(), optimizer.step(), optimizer.clear_grad()
    print(loss.item())
physics = nn.Sequential(nn.Linear(2, 64), nn.Tanh(), nn.Linear(64, 1))
(points := paddle.randn([256, 2])).stop_gradient = False
(slope,) = paddle.grad(physics(points), points, create_graph=True)
paddle.grad(slope, points, create_graph=True)[0].square().mean().backward()
print(physics[0].weight.grad.norm().item())
paddle.save(model.state_dict(), "weights")
paddle.save(optimizer.state_dict(), "state")
open("layer", "wb").write(pickle.dumps(nn.ReLU()))
paddle.jit.save(model, "model", [paddle.static.InputSpec([None, 3, 20, 20])])
if ours := sys.modules.get("paddle_ext"):
    print("threads:", ours.get_num_threads(), file=sys.stderr)
"""


def test_an_unedited_program_trains_alike_and_saves_nothing_of_ours(tmp_path):
    (ours := tmp_path / "ours").mkdir()
    words = "-m", "paddle_ext", "run", "--accelerate", "--verbose", "--threads", 3, sys.executable
    program = process.start(*words, "-c", PROGRAM, cwd=ours)
    expected, (losses, said) = process.python(PROGRAM, cwd=tmp_path), process.finish(program)
    np.testing.assert_allclose(np.float32(losses.split()), np.float32(expected.split()), 1e-3)
    assert "Paddle's cumsum_grad" in said and "threads: 3" in said
    assert "Paddle's conv2d" not in said and "Paddle's adamw" not in said
    saved = list(ours.iterdir())
    assert len(saved) >= 5 and not any(b"paddle_ext" in file.read_bytes() for file in saved)


class Cumulative(nn.Conv2D):
    def forward(self, x):
        y = nn.functional.conv2d(x, self.weight)
        return y.cumsum(1).cumsum(2)


@pytest.mark.parametrize("is_converted", [False, True])
def test_a_profile_has_what_stayed_with_paddle(is_converted):
    model, x = pe.accelerate(Cumulative(3, 4, 3)), normal(2, 3, 9, 9)
    if is_converted:
        paddle.jit.to_static(model, full_graph=True)
    step(model, x)
    found = pe.profile(lambda: step(model, x))
    calls = {each.op: each.calls for each in found.left}
    assert calls["cumsum"] == calls["cumsum_grad"] == 2 and not any("conv" in op for op in calls)
    assert 0 < sum(each.seconds for each in found.left) < found.seconds
    assert "our kernels, and Python" in str(found)


@pytest.mark.skipif(not modes.HAS_PIR, reason="it has no regions")
def test_the_log_says_why_a_graph_left_an_op(caplog):
    model = paddle.jit.to_static(pe.accelerate(Cumulative(3, 4, 3)), full_graph=True)
    with caplog.at_level("DEBUG", "paddle_ext"):
        step(model, normal(2, 3, 9, 9))
    assert "cumsum: left (it has no gradient here)" in caplog.text


def test_a_step_that_fails_leaves_the_profiler_free():
    with pytest.raises(ZeroDivisionError):
        pe.profile(lambda: 1 / 0)
    with pytest.raises(TypeError, match="step must be a function"):
        pe.profile(3)
    assert pe.profile(lambda: None).left == []
