"""What a loaded model holds, in a process of its own."""

import pytest
from paddle import nn

from tests.inference.support import export, optimised
from tests.support import process

PRELUDE = """
import gc, sys, numpy as np, paddle_ext as pe
from tests.support.modes import open_predictor, predict

def mib():
    gc.collect()
    return int(open("/proc/self/statm").read().split()[1]) >> 8

pe.load_ops()
"""


def numbers(code, prefix):
    return list(map(int, process.python(PRELUDE + code, prefix).split()))


def test_a_clone_adds_only_what_paddle_loads_again(tmp_path):
    model = nn.Sequential(*(nn.Linear(1024, 1024) for _ in range(8)))
    code = """
x, first = np.ones((1, 1024), "float32"), open_predictor(sys.argv[1])
predict(first, x)
clone = first.clone()
loaded = mib()
predict(clone, x)
print(mib() - loaded)
"""
    assert numbers(code, optimised(export(model, tmp_path / "a" / "model", [1, 1024]))[0])[0] < 8


def test_scratch_shrinks_after_a_huge_input_or_on_request_and_dies_with_its_model(tmp_path):
    model = nn.Sequential(nn.Conv2D(1, 32, 1), nn.MaxPool2D(2), nn.AdaptiveAvgPool2D(1))
    code = """
small, page = np.ones((1, 1, 8, 8), "float32"), np.ones((1, 1, 1200, 1200), "float32")
predictor = open_predictor(sys.argv[1])
predict(predictor, small)
start = mib()
for x in (page, small, page):
    predict(predictor, x)
    print(mib() - start)
predictor.try_shrink_memory()
print(mib() - start)
predict(predictor, page)
del predictor
print(mib() - start)
"""
    target, _ = optimised(export(model, tmp_path / "a" / "model", [1, 1, None, None]))
    huge, small, _, shrunk, gone = numbers(code, target)
    assert huge > 150 and max(small, shrunk, gone) < 20


@pytest.mark.any_paddle
def test_a_huge_tensor_between_two_wide_layers_is_never_held(tmp_path):
    widths = [(1, 400), (400, 400), (400, 1)]
    layers = [each for pair in widths for each in (nn.Conv2D(*pair, 1), nn.ReLU())]
    code = """
predictor, start = open_predictor(sys.argv[1]), mib()
predict(predictor, np.ones((1, 1, 200, 200), "float32"))
print(mib() - start)
"""
    target, _ = optimised(
        export(nn.Sequential(*layers), tmp_path / "a" / "model", [1, 1, 200, 200])
    )
    assert numbers(code, target)[0] < 30  # each takes 61
