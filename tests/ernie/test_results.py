import copy
import mmap
import warnings
from pathlib import Path

import numpy as np
import paddle
import pytest
from paddle.nn import functional as F

import paddle_ext as pe
from tests.ernie.models import IDS, KINDS, LABELS, MASK, TYPES, build, pair, tensors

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


def record_slices(model):
    shapes = []
    getattr(model, "ernie", model).encoder.register_forward_pre_hook(
        lambda _, x: shapes.append(x[0].shape[:2])
    )
    return shapes


@pytest.mark.parametrize(("return_dict", "drop_padding"), [(False, False), (True, True)])
@pytest.mark.parametrize("name", VALID)
@pytest.mark.parametrize("kind", KINDS)
def test_valid_inputs_whole_and_sliced(kind, name, return_dict, drop_padding):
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
    slices = record_slices(pe.guard_ernie(guarded, BUDGET, drop_padding=drop_padding))
    sliced_kind, sliced = run(guarded)
    assert (sliced_kind, len(sliced)) == (kind, len(expected))
    assert len(slices) > 1 and all(
        rows == 1 or rows * 6 * length**2 <= BUDGET for rows, length in slices
    )
    for a, b, c in zip(expected, whole, sliced):
        np.testing.assert_array_equal(b, a)
        assert c.shape == a.shape
        tokens = real > 0 if drop_padding and a.ndim == 3 else ...
        np.testing.assert_allclose(c[tokens], a[tokens], atol=1e-4)


class ReadsNeighbours(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        self.ernie, self.gru = build("ErnieModel"), paddle.nn.GRU(24, 4, direction="bidirect")

    def forward(self, ids):
        tokens = self.ernie(ids)[0]
        return self.gru(tokens)[0], tokens.mean(1)


def test_a_head_that_reads_padding_gets_the_stock_results():
    model, ids = ReadsNeighbours(), paddle.to_tensor(IDS)
    model.eval()
    expected, slices = model(ids), record_slices(model)
    for result, stock in zip(pe.guard_ernie(model, BUDGET)(ids), expected):
        np.testing.assert_allclose(result, stock, atol=1e-4)
    assert slices == [[1, 12]] * 6


@pytest.mark.parametrize("drop_padding", [False, True])
def test_memory_stays_bounded_even_without_no_grad(drop_padding):
    """The forum's rows, but fewer of them; each slice's scores take 43 MB."""
    model = build(max_position_embeddings=946, num_hidden_layers=1)
    pe.guard_ernie(model, 2 * 6 * 946**2, drop_padding=drop_padding)
    ids, resident = paddle.to_tensor(np.tile(np.arange(946) < 940, (16, 1)) * 7), []

    def measure(*_):
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        resident.append(pages * mmap.PAGESIZE)

    model.ernie.encoder.register_forward_post_hook(measure)
    assert not model(ids).stop_gradient
    assert len(resident) == 8 and max(resident) - resident[0] < 150e6


def test_slices_are_trimmed_and_a_long_row_runs_alone():
    slices = record_slices(model := pe.guard_ernie(build(), 6 * 5**2 * 4, drop_padding=True))
    model(**tensors(input_ids=IDS[:, ::-1]))
    assert slices == [[1, 12], [1, 10], [2, 6], [2, 4]]  # the pooler also needs position 0
    slices.clear()
    model(**tensors(input_ids=IDS))
    assert slices == [[1, 12], [1, 9], [4, 5]]


@pytest.mark.parametrize(
    ("ids", "expected"),
    [(IDS, [[2, 12], [4, 5]]), (IDS[[1, 4]], [[2, 12]]), (IDS[[0, 2, 3]], [[3, 5]])],
    ids=["ragged", "even", "padded to a fixed length"],
)
def test_padding_is_dropped_within_the_budget_too(ids, expected):
    stock, guarded = pair(KINDS[2], drop_padding=True)
    slices, ids = record_slices(guarded), paddle.to_tensor(ids)
    np.testing.assert_allclose(guarded(ids), stock(ids), atol=1e-4)
    assert slices == expected


@pytest.mark.parametrize("mode", ["train", "eval"])
@pytest.mark.parametrize(
    ("kind", "labels", "drop_padding"),
    [
        pytest.param(KINDS[1], LABELS.clip(0), False, id="labelled padding"),
        pytest.param(KINDS[1], None, False, id="outside loss"),
        pytest.param(KINDS[1], LABELS, True, id="tokens"),
        pytest.param(KINDS[2], LABELS[:, 0], True, id="sequences"),
    ],
)
def test_loss_and_gradients(kind, labels, drop_padding, mode):
    results = []
    for model in pair(kind, BUDGET, drop_padding=drop_padding):
        getattr(model, mode)()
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


def test_gradients_of_an_eval_pass_can_be_taken_twice_and_after_train():
    stock, results = build(hidden_dropout_prob=0.5), []
    for model in (stock, pe.guard_ernie(copy.deepcopy(stock), BUDGET)):
        embeds = paddle.to_tensor(VALID["embeddings"][0]["inputs_embeds"], stop_gradient=False)
        loss = model(inputs_embeds=embeds, **tensors(attention_mask=MASK)).square().mean()
        model.train()
        loss.backward(retain_graph=True)
        loss.backward()
        results.append([embeds.grad, model.ernie.encoder.layers[0].linear1.weight.grad])
        assert all(layer.training for layer in model.sublayers())
    for expected, result in zip(*results):
        np.testing.assert_allclose(result, expected, atol=1e-5)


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
