from pathlib import Path

import numpy as np
import paddle
import pytest

import paddle_ext as pe
from tests.inference.support import plain_predictor
from tests.stored.model import X
from tests.stored.rounded import assert_is_rounded_to
from tests.support import modes

HERE = Path(__file__).parent
BOXES = [[5.0625, 5.5, 6.375, 5.0625], [5.5625, 6.0, 4.6875, 6.0]]
CIOU = [[0.01505815, 0.05517126], [-0.06972879, -0.04459799]]
INDEX = [1, 0]


def test_the_stored_model_gives_the_same_numbers(static_mode):
    pe.load_ops()
    with modes.program(static_mode):
        executor = paddle.static.Executor()
        program, (feed,), fetch = paddle.static.load_inference_model(
            str(HERE / static_mode), executor
        )
        boxes, ciou, index = executor.run(program, {feed: X}, fetch)
    np.testing.assert_array_equal(boxes, BOXES)
    np.testing.assert_allclose(ciou, CIOU, atol=1e-6)
    assert index.tolist() == INDEX


@pytest.mark.skipif(paddle.__version__ < "3.3", reason="Paddle 3.3 wrote these")
@pytest.mark.parametrize("release", ["55b95da", "7949b6a"])
def test_a_model_that_a_release_wrote(release):
    """One small network: accelerated and exported by the first, and optimised by the second.

    With oneDNN, Paddle 3.3 cannot run the first one's resize.
    """
    pe.load_ops()
    stored = np.load(HERE / f"{release}.npz")
    (result,) = modes.predict(plain_predictor(HERE / release), stored["x"])
    np.testing.assert_allclose(result, stored["y"], atol=1e-5)


def test_a_stored_optimised_model_gives_what_paddle_gave_for_its_source(static_mode):
    """Version 1 of the graph's text, with all its ops but `add`, from Paddle 3.0.0 and 2.6.2."""
    pe.load_ops()
    stored = np.load(HERE / "optimised.npz")
    (result,) = modes.predict(HERE / f"optimised_{static_mode}", stored["x"])
    np.testing.assert_allclose(result, stored["y"], atol=1e-5)


@pytest.mark.parametrize("precision", ["int16", "int8"])
def test_a_model_that_7d1daec_rounded(precision):
    pe.load_ops()
    assert_is_rounded_to(precision, lambda x: modes.predict(HERE / precision, x)[0])


def test_an_exported_file_of_version_1():
    stored = np.load(HERE / "exported.npz")
    session = pe.runtime.Session(HERE / "exported.pext")
    assert [tuple(port[:2]) for port in session.inputs] == [("images", (-1, 3, -1, -1))]
    np.testing.assert_allclose(*session.run({"images": stored["x"]}), stored["y"], atol=1e-5)
