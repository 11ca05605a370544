import copy
import inspect
import warnings

import numpy as np
import paddle
import pytest
from paddle.nn import functional as F

import paddle_ext as pe
from tests.ernie.models import IDS, KINDS, LABELS, MASK, TYPES, build, tensors
from tests.support import process

BUDGET = 6 * 9**2 * 2
LEFT, CAUSAL = MASK[:, ::-1], np.tril(np.ones((12, 12), bool))

# Each has the inputs and which tokens are real.
VALID = {
    "ids alone": ({"input_ids": IDS}, MASK),
    "types and mask": ({"input_ids": IDS, "token_type_ids": TYPES, "attention_mask": MASK}, MASK),
    "left padding": ({"input_ids": IDS[:, ::-1], "attention_mask": LEFT > 0}, LEFT),
    "explicit positions": ({"input_ids": IDS, "position_ids": np.arange(12)[None] + 3}, MASK),
    "additive mask": (
        {"input_ids": IDS, "attention_mask": np.float32(MASK[:, None, None] - 1) * 1e4},
        MASK,
    ),
    "causal mask": ({"input_ids": IDS, "attention_mask": CAUSAL & (MASK[:, None, None] > 0)}, MASK),
    "shared mask": ({"input_ids": IDS, "attention_mask": CAUSAL[None]}, MASK),
    "embeddings": (
        {
            "inputs_embeds": np.float32(np.sin(IDS[..., None] * np.arange(24))),
            "attention_mask": MASK,
        },
        MASK,
    ),
}


def pair(kind, *budget):
    stock = build(kind)
    return stock, pe.guard_ernie(copy.deepcopy(stock), *budget)


def record_slices(model):
    shapes = []
    getattr(model, "ernie", model).encoder.register_forward_pre_hook(
        lambda _, x: shapes.append(x[0].shape[:2])
    )
    return shapes


@pytest.mark.parametrize("return_dict", [False, True])
@pytest.mark.parametrize("name", VALID)
@pytest.mark.parametrize("kind", KINDS)
def test_valid_inputs_whole_and_sliced(kind, name, return_dict):
    inputs, real = VALID[name]
    stock, guarded = pair(kind)

    def run(model):
        with warnings.catch_warnings():
            warnings.filterwarnings("error", "guard_ernie")
            output = model(**tensors(**inputs), output_hidden_states=True, return_dict=return_dict)
        return type(output), [
            t.numpy() for t in paddle.utils.flatten(output.to_tuple() if return_dict else output)
        ]

    (kind, expected), (_, whole) = run(stock), run(guarded)
    slices = record_slices(pe.guard_ernie(guarded, BUDGET))
    sliced_kind, sliced = run(guarded)
    assert (sliced_kind, len(sliced)) == (kind, len(expected))
    assert len(slices) > 1 and all(
        rows == 1 or rows * 6 * length**2 <= BUDGET for rows, length in slices
    )
    for a, b, c in zip(expected, whole, sliced):
        np.testing.assert_array_equal(b, a)
        assert c.shape == a.shape
        tokens = real > 0 if a.ndim == 3 else ...
        np.testing.assert_allclose(c[tokens], a[tokens], atol=1e-4)


def test_slices_are_trimmed_and_a_long_row_runs_alone():
    slices = record_slices(model := pe.guard_ernie(build(), 6 * 5**2 * 4))
    model(**tensors(input_ids=IDS[:, ::-1]))
    assert slices == [[1, 12], [1, 10], [2, 6], [2, 4]]  # the pooler also needs position 0
    slices.clear()
    model(**tensors(input_ids=IDS))
    assert slices == [[1, 12], [1, 9], [4, 5]]


@pytest.mark.parametrize(
    ("kind", "labels"),
    [(KINDS[1], LABELS), (KINDS[1], LABELS.clip(0)), (KINDS[1], None), (KINDS[2], LABELS[:, 0])],
    ids=["tokens", "labelled padding", "outside loss", "sequences"],
)
def test_loss_and_gradients(kind, labels):
    results = []
    for model in pair(kind, BUDGET):
        model.train()
        output = model(**tensors(input_ids=IDS, labels=labels))
        loss = output.square().mean() if labels is None else output[0]
        loss.backward()
        results.append([loss, *(p.grad for p in model.parameters() if p.grad is not None)])
    assert len(results[0]) == len(results[1]) > 30
    for expected, result in zip(*results):
        np.testing.assert_allclose(result, expected, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize(
    ("kind", "targets"),
    [
        ("ErnieForMaskedLM", {"labels": IDS}),
        ("ErnieForQuestionAnswering", {"start_positions": MASK[:, 0], "end_positions": MASK[:, 1]}),
    ],
)
def test_other_heads_keep_their_loss(kind, targets):
    stock, guarded = (model(**tensors(input_ids=IDS, **targets))[0] for model in pair(kind, BUDGET))
    np.testing.assert_allclose(guarded, stock, atol=1e-4)


def test_hidden_states_keep_their_padding_in_training():
    states = []
    for model in pair(KINDS[1], BUDGET):
        model.train()
        states.append(model(**tensors(input_ids=IDS, labels=LABELS), output_hidden_states=True)[2])
    np.testing.assert_allclose(states[1][-1], states[0][-1], atol=1e-4)


def test_attentions_and_caches_run_whole():
    stock, guarded = pair("ErnieModel", BUDGET)
    with pytest.warns(UserWarning, match="runs whole"):
        result = guarded(**tensors(input_ids=IDS), output_attentions=True)
    np.testing.assert_array_equal(
        result[2][0], stock(**tensors(input_ids=IDS), output_attentions=True)[2][0]
    )


def test_includes_the_softmax_fallback(monkeypatch):
    stock, guarded = pair(KINDS[1])
    expected = stock(**tensors(input_ids=IDS))

    def unsupported(*arguments, **options):
        raise OSError("CUDNN_STATUS_NOT_SUPPORTED")

    monkeypatch.setattr(F, "softmax", unsupported)
    with pytest.warns(RuntimeWarning, match=r"\[6, 6, 12, 12\] fell back"):
        np.testing.assert_allclose(guarded(**tensors(input_ids=IDS)), expected, atol=1e-4)


@pytest.mark.parametrize("full_graph", [True, False])
def test_to_static(full_graph):
    stock, guarded = pair(KINDS[2])
    ids = paddle.to_tensor(IDS)
    np.testing.assert_allclose(
        paddle.jit.to_static(guarded, full_graph=full_graph)(ids), stock(ids), atol=1e-4
    )
    np.testing.assert_array_equal(pe.restore(guarded)(ids), stock(ids))


def test_saving_state_and_restore(tmp_path):
    (stock, guarded), ids = pair(KINDS[1]), paddle.to_tensor(IDS)
    assert list(guarded.state_dict()) == list(stock.state_dict())
    assert list(inspect.signature(guarded.forward).parameters) == list(
        inspect.signature(stock.forward).parameters
    )
    guarded.save_pretrained(str(tmp_path))
    np.testing.assert_array_equal(type(stock).from_pretrained(str(tmp_path))(ids), stock(ids))

    paddle.jit.save(
        copy.deepcopy(guarded),
        str(tmp_path / "model"),
        [paddle.static.InputSpec([None, None], "int64")],
    )
    np.testing.assert_allclose(paddle.jit.load(str(tmp_path / "model"))(ids), stock(ids), atol=1e-4)
    assert pe.restore(guarded) is guarded
    assert [(type(m), set(vars(m))) for m in (guarded, guarded.ernie)] == [
        (type(m), set(vars(m))) for m in (stock, stock.ernie)
    ]


def test_restore_after_saving(tmp_path):
    (stock, guarded), ids = pair(KINDS[1]), paddle.to_tensor(IDS)
    for step in (lambda model: model, pe.restore):
        spec = paddle.static.InputSpec([None, None], "int64")
        paddle.jit.save(step(guarded), str(tmp_path / "model"), [spec])
        np.testing.assert_array_equal(guarded(ids), stock(ids))


def test_forum_demo():
    out, _ = process.finish(process.start("demos/forum_ernie_softmax.py"))
    assert "stock: fails" in out and "injected" in out
    assert "guarded: logits of shape [200, 946, 7]" in out
    assert "guard_ernie: input_ids must be from" in out
