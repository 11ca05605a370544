import numpy as np
import paddle
import pytest

import paddle_ext as pe


@pytest.mark.parametrize(
    "options",
    [
        {"padding": [1, 2, 0, 1], "stride": 2},
        {"padding": "SAME", "bias_attr": False},
        {"padding": 2, "dilation": 2, "padding_mode": "reflect"},
        {"padding": 1, "padding_mode": "circular", "data_format": "NHWC"},
    ],
    ids=str,
)
def test_shares_checkpoints_and_results_with_conv2d(options):
    stock = paddle.nn.Conv2D(6, 12, 3, groups=6, **options)
    ours = pe.DepthwiseConv2D(6, 3, depth_multiplier=2, **options)
    assert ours.set_state_dict(stock.state_dict()) == ([], [])
    x = paddle.randn([2, 6, 6, 6])
    np.testing.assert_allclose(ours(x), stock(x), atol=1e-5)


@pytest.mark.parametrize(
    "options",
    [
        {"in_channels": 0},
        {"kernel_size": (3, 0)},
        {"depth_multiplier": 0.5},
        {"padding_mode": "wrap"},
        {"padding": "SAME", "padding_mode": "reflect"},
    ],
    ids=str,
)
def test_bad_arguments_are_named(options):
    with pytest.raises((TypeError, ValueError), match=f"DepthwiseConv2D: {next(iter(options))}"):
        pe.DepthwiseConv2D(**{"in_channels": 4, "kernel_size": 3, **options})
