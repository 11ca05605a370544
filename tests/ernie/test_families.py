"""The table of families, held against PaddleNLP's own models."""

import copy
import inspect
import pickle

import numpy as np
import paddle
import pytest
from paddlenlp import transformers

import paddle_ext as pe
from paddle_ext.guards import families, labels
from tests.ernie.models import IDS, LABELS, MASK, build, pair, tensors

pytestmark = pytest.mark.filterwarnings("error:(guard_ernie|check_ernie_inputs)")

PREFIXES = [family.prefix for family in families.FAMILIES.values()]
HEADS = [p + task for p in PREFIXES for task in labels.HEADS if hasattr(transformers, p + task)]
HEADS.remove("ErnieLayoutForPretraining")  # it computes no loss
IMAGES = np.float32(np.random.default_rng(1).integers(0, 255, (6, 3, 16, 16)))
TARGETS = {
    "ForTokenClassification": {"labels": LABELS},
    "ForSequenceClassification": {"labels": LABELS[:, 0]},
    "ForQuestionAnswering": {"start_positions": MASK[:, 0], "end_positions": MASK[:, 1] + 1},
    "ForMaskedLM": {"labels": np.where(MASK, IDS, -100)},
    "ForPretraining": {
        "masked_positions": np.array([1, 14]),
        "labels": np.array([7, 49]),
        "next_sentence_label": MASK[:, 4],
    },
}


def inputs_for(model, ids=IDS, mask=MASK):
    inputs = {"input_ids": np.where(mask, ids, model.config.pad_token_id), "attention_mask": mask}
    if model.config.model_type == "ernie_layout":
        inputs.update(bbox=ids[..., None] * [1, 2, 3, 4], image=IMAGES[: len(ids)])
    return inputs


def count_calls(model):
    calls = []
    for layer in model.sublayers():
        if type(layer).__name__.endswith("Encoder"):
            layer.register_forward_pre_hook(lambda *_: calls.append(None))
    return calls


@pytest.mark.parametrize("padding", ["right", "left"])
@pytest.mark.parametrize("prefix", PREFIXES)
def test_encoders_give_the_stock_results_in_slices(prefix, padding):
    stock, guarded = pair(f"{prefix}Model")
    step, calls = 1 if padding == "right" else -1, count_calls(guarded)
    inputs = inputs_for(stock, IDS[:, ::step], MASK[:, ::step])
    tokens, pooled = (output.numpy() for output in stock(**tensors(**inputs)))
    real = np.ones(tokens.shape[:2], bool)  # an image's tokens follow the text's
    real[:, :12] = inputs["attention_mask"]
    for options, read in (({"max_attention_elements": 1}, ...), ({"drop_padding": True}, real)):
        calls.clear()
        result = pe.guard_ernie(guarded, **options)(**tensors(**inputs))
        assert len(calls) > 1
        np.testing.assert_allclose(result[0].numpy()[read], tokens[read], atol=1e-4)
        np.testing.assert_allclose(result[1], pooled, atol=1e-4)


@pytest.mark.parametrize("prefix", ["ErnieM", "ErnieLayout"])
def test_encoders_that_need_a_mask_to_hide_padding(prefix):
    stock, guarded = pair(f"{prefix}Model", drop_padding=True)
    inputs = tensors(**{**inputs_for(stock), "attention_mask": None})
    with pytest.raises(ValueError, match=f"{prefix}Model does not hide padding"):
        guarded(**inputs)
    inputs["attention_mask"] = inputs["input_ids"] * 0 + 1
    np.testing.assert_allclose(guarded(**inputs)[0], stock(**inputs)[0], atol=1e-4)


@pytest.mark.parametrize(
    ("prefix", "pad", "longest"),
    [
        *((prefix, 0, 16) for prefix in ("Ernie", "ErnieGram", "ErnieLayout", "Bert")),
        ("ErnieM", 1, 14),
        ("Roberta", 0, 15),
        ("Roberta", 1, 14),
    ],
)
def test_the_longest_input_is_the_stock_models(prefix, pad, longest):
    model = build(f"{prefix}Model", pad_token_id=pad)
    fits, too_long = (
        inputs_for(model, np.full((1, n), 7), np.ones((1, n), "int64"))
        for n in (longest, longest + 1)
    )
    with pytest.raises((ValueError, IndexError)):
        model(**tensors(**too_long))
    pe.guard_ernie(model, 1)(**tensors(**fits))
    pe.check_ernie_inputs(model.config, **fits)
    message = f"input_ids must have at most {longest} tokens"
    with pytest.raises(ValueError, match=f"guard_ernie: {message}"):
        model(**tensors(**too_long))
    with pytest.raises(ValueError, match=f"check_ernie_inputs: {message}"):
        pe.check_ernie_inputs(model.config, **too_long)


@pytest.mark.parametrize("kind", HEADS)
def test_heads_keep_their_loss_and_check_their_labels(kind, tmp_path):
    stock, guarded = pair(kind, 1)
    inputs, targets = inputs_for(stock), TARGETS[families.parse_class_name(kind)[1]]
    expected, loss = (model(**tensors(**inputs, **targets))[0] for model in (stock, guarded))
    np.testing.assert_allclose(loss, expected, atol=1e-4)
    assert inspect.signature(guarded.forward) == inspect.signature(stock.forward)
    guarded.save_pretrained(str(tmp_path))
    pe.check_ernie_inputs(tmp_path / "config.json", **inputs, **targets)
    for name, value in targets.items():
        wrong = {**inputs, **targets, name: np.stack([value, value])}
        with pytest.raises(ValueError, match=f"guard_ernie: {name} must have shape"):
            guarded(**tensors(**wrong))
        with pytest.raises(ValueError, match=f"check_ernie_inputs: {name} must have shape"):
            pe.check_ernie_inputs(tmp_path, **wrong)


@pytest.mark.parametrize("kind", ["UIE", "UIEM", "UIEX"])
def test_information_extraction(kind):
    stock, guarded = pair(kind, drop_padding=True)
    inputs, calls = inputs_for(stock), count_calls(guarded)
    for result, expected in zip(guarded(**tensors(**inputs)), stock(**tensors(**inputs))):
        np.testing.assert_allclose(result.numpy()[MASK > 0], expected.numpy()[MASK > 0], atol=1e-4)
    assert len(calls) > 1
    with pytest.raises(ValueError, match="guard_ernie: input_ids must be from 0 to 49"):
        guarded(**tensors(**{**inputs, "input_ids": IDS + 50}))


def test_batch_norm_in_training_sees_the_whole_batch():
    model = pe.guard_ernie(build("ErnieLayoutModel"), 1)
    model.train()
    with pytest.warns(UserWarning, match="runs whole because batch norm"):
        model(**tensors(**inputs_for(model)))


def test_a_cache_that_the_config_asks_for():
    ids, ernie = paddle.to_tensor(IDS), pe.guard_ernie(build("ErnieModel", use_cache=True), 1)
    calls = count_calls(ernie)
    assert len(ernie(ids)) == 2 and len(calls) == 6  # ERNIE ignores the setting
    with pytest.warns(UserWarning, match="runs whole because it uses a cache"):
        pe.guard_ernie(build("BertModel", use_cache=True), 1)(ids)


class Inherits(transformers.BertModel):
    pass


class Scales(transformers.ErnieModel):
    def forward(self, text, scale=2.0):
        return (super().forward(text)[0] * scale,)


@pytest.mark.parametrize("kind", [Inherits, Scales])
def test_subclasses(kind, tmp_path):
    (stock, guarded), ids = pair(kind, 1), paddle.to_tensor(IDS)
    for model in (guarded, copy.deepcopy(guarded), pickle.loads(pickle.dumps(guarded))):
        calls = count_calls(model)
        np.testing.assert_allclose(model(ids)[0], stock(ids)[0], atol=1e-4)
        assert type(model) is kind and len(calls) == 6
        with pytest.raises(ValueError, match="guard_ernie: input_ids must be from"):
            model(ids + 50)
    path, exported = str(tmp_path / "model"), pe.guard_ernie(copy.deepcopy(stock))
    paddle.jit.save(exported, path, [paddle.static.InputSpec([None, None], "int64")])
    result = paddle.utils.flatten(paddle.jit.load(path)(ids))[0]
    np.testing.assert_allclose(result, stock(ids)[0], atol=1e-4)


def test_two_families_in_one_exported_graph(tmp_path):
    class Both(paddle.nn.Layer):
        def __init__(self):
            super().__init__()
            self.first, self.second = build("ErnieGramModel"), build("RobertaModel")

        def forward(self, ids):
            return self.first(ids)[1] - self.second(input_ids=ids)[1]

    model, ids, path = Both(), paddle.to_tensor(IDS), str(tmp_path / "model")
    expected = model(ids)
    paddle.jit.save(pe.guard_ernie(model), path, [paddle.static.InputSpec([None, None], "int64")])
    np.testing.assert_allclose(paddle.jit.load(path)(ids), expected, atol=1e-4)
