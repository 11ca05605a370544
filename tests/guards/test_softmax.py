import threading

import numpy as np
import paddle
import pytest
from paddle.nn import functional as F

import paddle_ext as pe
from paddle_ext.guards import softmax as module
from tests.support import modes

X = np.random.default_rng(0).standard_normal((3, 5, 4)) * 5
MASK = np.random.default_rng(1).random((5, 4)) > 0.4
CUDNN_ERRORS = [
    OSError("(External)  Cudnn error, CUDNN_STATUS_NOT_SUPPORTED  (at softmax_cudnn_op.cu:1)"),
    OSError("(External) CUDNN error(9), CUDNN_STATUS_NOT_SUPPORTED."),
    OSError("(External) CUDNN error(3000), CUDNN_STATUS_NOT_SUPPORTED."),
]


def reference(x, axis, mask=True):
    weights = np.exp(x - x.max(axis, keepdims=True)) * mask
    return weights / np.maximum(weights.sum(axis, keepdims=True), 1e-300)


@pytest.mark.parametrize("slice_elements", [2**26, 3])
@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("mode", ["dygraph", modes.DEFAULT_IR, "to_static", "sot"])
def test_values_and_gradients(monkeypatch, mode, axis, slice_elements):
    monkeypatch.setattr(module, "SLICE_ELEMENTS", slice_elements)

    def apply(x):
        return pe.safe_softmax(x, axis, paddle.assign(MASK))

    y, dx = modes.run(mode, apply, X, upstream=X[::-1].copy())
    expected = reference(X, axis, MASK)
    np.testing.assert_allclose(y, expected, atol=1e-12)
    np.testing.assert_allclose(
        dx, expected * (X[::-1] - (X[::-1] * expected).sum(axis, keepdims=True)), atol=1e-12
    )


@pytest.mark.parametrize("width", [1, 3, 4, 8, 16, 33])
def test_rows_of_minus_infinity_and_nan(width):
    x = np.zeros((4, width), "float32")
    x[0], x[1, -1], x[2, 0] = -np.inf, np.nan, np.nan
    y, dx = modes.run("dygraph", pe.safe_softmax, x, upstream=np.ones_like(x))
    assert not y[0].any() and not dx[0].any()
    assert np.isnan(y[1:3]).all()
    np.testing.assert_allclose(y[3], 1 / width)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_precision_is_computed_in_float32(dtype):
    x = paddle.to_tensor(X, "float32").astype(dtype)
    expected = pe.safe_softmax(x.astype("float32")).astype(dtype)
    np.testing.assert_array_equal(pe.safe_softmax(x).numpy(), expected.numpy(), strict=True)
    module._warned.clear()
    with pe.softmax_fallback(), pytest.warns(RuntimeWarning, match="no half-precision softmax"):
        np.testing.assert_array_equal(paddle.nn.Softmax()(x).numpy(), expected.numpy())


def test_scalar_and_empty():
    assert pe.safe_softmax(paddle.to_tensor(3.0)).item() == 1
    assert pe.safe_softmax(paddle.zeros([2, 0])).shape == [2, 0]


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"axis": 3}, "axis must be from -3 to 2"),
        ({"mask": paddle.ones([4])}, "mask must have one of the dtypes"),
        ({"mask": paddle.ones([5], "bool")}, "mask must broadcast"),
    ],
)
def test_bad_arguments(options, text):
    with pytest.raises((TypeError, ValueError), match=f"safe_softmax: {text}"):
        pe.safe_softmax(paddle.to_tensor(X), **options)


@pytest.fixture
def inject(monkeypatch):
    """Makes Paddle's softmax raise an error."""
    module._warned.clear()

    def install(error):
        def failing(*arguments, **options):
            raise error

        monkeypatch.setattr(F, "softmax", failing)
        return failing

    return install


@pytest.mark.parametrize("error", CUDNN_ERRORS)
def test_fallback_retries_and_warns_once(inject, error):
    inject(error)

    @pe.softmax_fallback()
    def apply():
        return F.softmax(paddle.to_tensor(X), axis=1)

    with pytest.warns(RuntimeWarning, match=r"\[3, 5, 4\] fell back .*cuDNN") as caught:
        results = [apply(), apply()]
    assert len(caught) == 1
    np.testing.assert_allclose(results[1], reference(X, 1))


@pytest.mark.parametrize(
    "error",
    [OSError("CUDNN_STATUS_BAD_PARAM"), MemoryError(), RuntimeError("(NotFound) softmax kernel")],
)
def test_other_errors_pass_through_and_softmax_is_restored(inject, error):
    failing = inject(error)
    with pytest.raises(type(error)) as caught, pe.softmax_fallback(), pe.softmax_fallback():
        F.softmax(paddle.to_tensor(X))
    assert caught.value is error
    assert F.softmax is failing


@pytest.mark.filterwarnings("ignore:softmax of")
def test_threads_overlap_without_affecting_each_other(inject):
    failing, x = inject(CUDNN_ERRORS[0]), paddle.to_tensor(X)
    entered, may_leave = threading.Event(), threading.Event()

    def hold():
        with pe.softmax_fallback():
            entered.set()
            may_leave.wait(60)

    thread = threading.Thread(target=hold, daemon=True)
    thread.start()
    entered.wait(60)
    with pytest.raises(OSError, match="NOT_SUPPORTED"):
        F.softmax(x)
    with pe.softmax_fallback():
        may_leave.set()
        thread.join()
        np.testing.assert_allclose(F.softmax(x), reference(X, -1))
    assert F.softmax is failing
