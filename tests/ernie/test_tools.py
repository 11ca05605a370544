"""A guarded model is still the stock model to the tools that copy, convert, save and train it."""

import copy
import inspect
import pickle
from pathlib import Path

import datasets
import numpy as np
import paddle
import pytest
from paddlenlp.trainer import Trainer, TrainingArguments

import paddle_ext as pe
from tests.ernie.models import IDS, KINDS, LABELS, build, pair
from tests.inference.support import assert_agree, steps

SPEC = [paddle.static.InputSpec([None, None], "int64")]

# A token classifier that release 55b95da guarded, with a budget of one row, and pickled.
STORED = Path(__file__).parents[1] / "stored/guarded_ernie.pickle"
STORED_IDS = [[1, 5, 7], [3, 2, 0]]
STORED_LOGITS = [
    [[-0.771273, 1.341824], [-1.015539, 0.575607], [-1.089244, 1.384221]],
    [[-0.447205, 1.834055], [-1.512466, 0.724236], [-1.230441, 1.319447]],
]


def assert_guarded(model):
    with pytest.raises(ValueError, match="guard_ernie: input_ids must have shape"):
        model.ernie(paddle.to_tensor([1, 2]))
    with pytest.raises(ValueError, match="guard_ernie: labels must have shape"):
        model(paddle.to_tensor([[1, 2]]), labels=paddle.to_tensor([0, 0, 0]))


def test_a_pickle_of_the_first_release():
    model = pickle.loads(STORED.read_bytes())
    assert [type(model).__name__, type(model.ernie).__name__] == [KINDS[1], KINDS[0]]
    assert_guarded(model)
    assert inspect.signature(model.forward).parameters.keys() == (
        inspect.signature(build().forward).parameters.keys()
    )
    for loaded in (model, pickle.loads(pickle.dumps(model))):
        np.testing.assert_allclose(loaded(paddle.to_tensor(STORED_IDS)), STORED_LOGITS, atol=1e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_classes_signature_and_state_are_unchanged(kind):
    stock, guarded = (
        (
            [type(layer) for layer in model.sublayers(include_self=True)],
            [(p.name, p.default) for p in inspect.signature(model.forward).parameters.values()],
            list(model.state_dict()),
        )
        for model in pair(kind)
    )
    assert guarded == stock


@pytest.mark.parametrize(
    "clone",
    [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))],
    ids=["deep", "pickle"],
)
@pytest.mark.parametrize("saved_first", [False, True])
def test_a_copy_is_guarded_and_independent(clone, saved_first, tmp_path):
    (stock, guarded), ids = pair(KINDS[1], 1, drop_padding=True), paddle.to_tensor(IDS)
    expected = guarded(ids).numpy()
    if saved_first:
        paddle.jit.save(guarded, str(tmp_path / "model"), SPEC)
    twin = clone(guarded)
    for parameter in pe.restore(guarded).parameters():
        parameter.set_value(paddle.zeros_like(parameter))
    assert type(twin) is type(stock)
    assert_guarded(twin)
    np.testing.assert_array_equal(twin(ids), expected)


@pytest.mark.parametrize("full_graph", [True, False])
def test_to_static_holds_the_plain_model(full_graph):
    (stock, guarded), ids = pair(KINDS[1], 1, drop_padding=True), paddle.to_tensor(IDS)
    static = paddle.jit.to_static(guarded, full_graph=full_graph)
    np.testing.assert_allclose(static(ids), stock(ids), atol=1e-4)
    np.testing.assert_array_equal(pe.restore(guarded)(ids), stock(ids))


def test_jit_save_before_and_after_restore(tmp_path):
    (stock, guarded), ids = pair(KINDS[1]), paddle.to_tensor(IDS)

    def check_saving(path):
        paddle.jit.save(guarded, path, SPEC)
        np.testing.assert_allclose(paddle.jit.load(path)(ids), stock(ids), atol=1e-4)
        np.testing.assert_array_equal(guarded(ids), stock(ids))

    check_saving(str(tmp_path / "guarded"))
    assert_guarded(guarded)
    pe.restore(guarded)
    check_saving(str(tmp_path / "restored"))


def test_save_pretrained(tmp_path):
    (stock, guarded), ids = pair(KINDS[1]), paddle.to_tensor(IDS)
    guarded.save_pretrained(str(tmp_path))
    loaded = type(stock).from_pretrained(str(tmp_path))
    assert loaded.config.architectures == [KINDS[1]]
    np.testing.assert_array_equal(loaded(ids), stock(ids))


def test_trainer_keeps_the_columns_that_forward_takes(tmp_path):
    rows = datasets.Dataset.from_dict({"input_ids": IDS, "labels": LABELS, "unused": IDS})
    arguments = TrainingArguments(
        str(tmp_path), device="cpu", max_steps=2, report_to=["none"], save_strategy="no"
    )
    stock, guarded = (
        Trainer(model, args=arguments, train_dataset=rows).train().training_loss
        for model in pair(KINDS[1], 1)
    )
    assert guarded == pytest.approx(stock, abs=1e-4)


def test_restore_leaves_no_trace():
    stock, guarded = pair(KINDS[1], drop_padding=True)
    assert pe.restore(guarded) is guarded
    assert [set(vars(layer)) for layer in (guarded, guarded.ernie)] == [
        set(vars(layer)) for layer in (stock, stock.ernie)
    ]


@pytest.mark.parametrize("kind", KINDS)
def test_an_optimised_model_returns_a_model_output(kind):
    model, ids = build(kind), paddle.to_tensor(IDS)
    options = {"return_dict": True, "output_hidden_states": True}
    with steps() as labels:
        result, expected = pe.optimize(model)(ids, **options), model(ids, **options)
    assert labels and type(result) is type(expected) and list(result) == list(expected)
    assert_agree([result[0], *result.hidden_states], [expected[0], *expected.hidden_states])
