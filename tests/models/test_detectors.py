import copy

import numpy as np
import paddle
import pytest
from paddle.static import InputSpec

import paddle_ext as pe
from paddle_ext.runtime import Session
from tests.inference.support import assert_agree, noise, optimised, plain_predictor, with_statistics
from tests.models import detectors
from tests.support import modes
from tests.training.twins import ops_in_graphs


@pytest.mark.parametrize("build", [detectors.picodet, detectors.pp_yoloe])
def test_an_optimised_detector_finds_the_same_boxes(build, tmp_path):
    model, x = build(3), noise(1, 3, 192, 256)
    for layer in model.sublayers():
        if isinstance(layer, paddle.nn.Conv2D) and abs(layer.weight).max() < 0.1:
            layer.weight.set_value(paddle.randn(layer.weight.shape) * 0.05)  # or every score ties
    model.eval()
    neck_of = paddle.nn.Sequential(model.backbone, model.neck)
    neck_of.forward = lambda image: model.neck(model.backbone({"image": image}))
    with_statistics(neck_of, noise(2, 3, 192, 256, seed=1))
    specs = {
        "image": InputSpec([None, 3, 192, 256], name="image"),
        "scale_factor": InputSpec([None, 2], name="scale_factor"),
    }
    paddle.jit.save(model, str(tmp_path / "stock" / "model"), [specs])

    target, report = optimised(tmp_path / "stock" / "model")
    assert (report.regions, report.left) == (1, [])
    inputs = (x, np.ones((1, 2), "float32"))
    (boxes, count), expected = (
        modes.predict(target, *inputs),
        modes.predict(plain_predictor(tmp_path / "stock" / "model"), *inputs),
    )
    assert count == expected[1] > 20
    pe.export(tmp_path / "stock" / "model", tmp_path / "model.pext")
    assert_agree(Session(tmp_path / "model.pext").run(dict(zip(specs, inputs))), [boxes, count])
    assert_agree([np.sort(boxes[:, 1])], [np.sort(expected[0][:, 1])], 1e-4)
    # Scores that nearly tie may swap places.
    for box in boxes[np.argsort(-boxes[:, 1])[:10]]:
        assert np.abs(expected[0] - box).max(1).min() < 0.01


def test_picodet_trains_as_stock_does():
    stock, batch = detectors.picodet(3), detectors.labelled_batch(4, 160, 3)

    def losses(model):
        optimizer, seen = paddle.optimizer.SGD(1e-2, parameters=model.parameters()), []
        for _ in range(6):
            seen.append(model(batch)["loss"])
            seen[-1].backward(), optimizer.step(), optimizer.clear_grad()
        return [loss.item() for loss in seen]

    with ops_in_graphs() as types:
        ours = losses(detectors.with_traced_parts(pe.accelerate(copy.deepcopy(stock))))
    expected = losses(stock)
    assert any("region" in name for name in types) and not types["conv2d"]
    assert ours[0] == pytest.approx(expected[0], 1e-4) and ours[-1] < 0.97 * ours[0]
    assert ours == pytest.approx(expected, 0.01)


def test_a_whole_picodet_trains_as_in_dygraph():
    stock, batch = detectors.picodet(3), detectors.labelled_batch(2, 160, 3)
    fast = paddle.jit.to_static(pe.accelerate(copy.deepcopy(stock)), full_graph=True)
    with pytest.warns(UserWarning, match="PicoDet.forward runs in dygraph") as caught:
        results = [fast(batch)["loss"].item() for _ in range(2)]
    assert sum("accelerate" in str(each.message) for each in caught) == 1
    assert results == pytest.approx([stock(batch)["loss"].item()] * 2, 1e-4)
