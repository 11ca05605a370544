import numpy as np
import paddle
import pytest

import paddle_ext as pe
from paddle_ext.guards.arguments import Arguments
from paddle_ext.guards.masks import safe_in_float16
from tests.ernie.models import IDS, LABELS, MASK, TYPES, build, tensors

ADDITIVE = np.float32(MASK[:, None, None] - 1) * 1e4
EMBEDS = np.ones((6, 12, 24), "float32")
ONES = np.ones(6, "int64")
MLM, QA = "ErnieForMaskedLM", "ErnieForQuestionAnswering"


def changed(array, index, value):
    array = array.copy()
    array[index] = value
    return array


def run(kind="ErnieForTokenClassification", **inputs):
    return pe.guard_ernie(build(kind))(**tensors(**{"input_ids": IDS, **inputs}))


@pytest.mark.parametrize(
    ("inputs", "text"),
    [
        (
            {"input_ids": changed(IDS, (2, 1), 10**12)},
            "input_ids must be from 0 to 49 .* got 1000000000000 at row 2, position 1; .*tokenizer",
        ),
        ({"input_ids": changed(IDS, (0, 5), -1)}, "got -1 at row 0, position 5"),
        ({"input_ids": IDS[:0]}, r"got \[0, 12\]; the batch or its text is empty"),
        ({"input_ids": IDS[0]}, "add a batch axis"),
        ({"input_ids": IDS[None]}, "remove the extra axis"),
        ({"input_ids": IDS.tolist()}, "input_ids must be a dense Paddle tensor.*got list"),
        (
            {"input_ids": np.tile(IDS, 2)},
            r"at most 16 tokens .* got 24 \(row 1 is the longest\); .*truncation",
        ),
        (
            {"token_type_ids": TYPES * 2},
            "token_type_ids must be from 0 to 1 .* got 2 at row 0, position 2",
        ),
        ({"input_ids": TYPES, "token_type_ids": IDS}, "look swapped"),
        (
            {"token_type_ids": MASK.sum(1)},
            r"token_type_ids must have shape \[6, 12\], got \[6\]; .*lengths",
        ),
        ({"position_ids": MASK}, "got the mask of their padding; the third positional argument"),
        ({"attention_mask": 1 - MASK}, "looks inverted"),
        ({"position_ids": MASK > 0}, "pass attention_mask by name"),
        ({"position_ids": np.arange(12) + 5}, "position_ids must be from 0 to 15"),
        (
            {"attention_mask": np.float32(MASK[:, None, None])},
            "got 1.0 at row 0, position 0; .*cast it to bool",
        ),
        ({"attention_mask": MASK[0]}, r"attention_mask must have shape \[6, 12\], got \[12\]"),
        ({"attention_mask": MASK[:, :1]}, r"got \[6, 1\]"),
        (
            {"attention_mask": MASK[:, None] * MASK[..., None]},
            r"got \[6, 12, 12\]; .*unsqueeze\(1\)",
        ),
        (
            {"attention_mask": ADDITIVE[:, 0, 0]},
            "got -10000.0 at row 0, position 3; an additive mask",
        ),
        ({"attention_mask": changed(ADDITIVE, 4, -np.inf)}, "got -inf at row 4"),
        (
            {"attention_mask": changed(ADDITIVE, (1, 0, 0, 7), np.nan)},
            "got nan at row 1, position 7",
        ),
        ({"input_ids": None, "inputs_embeds": EMBEDS}, "needs an attention_mask"),
        (
            {
                "input_ids": None,
                "inputs_embeds": changed(EMBEDS, (3, 2, 9), np.nan),
                "attention_mask": MASK,
            },
            "got nan at row 3, position 2",
        ),
        ({"labels": LABELS.T}, "they look transposed"),
        ({"labels": LABELS[:, 2:]}, r"add -100 for \[CLS\] and \[SEP\]"),
        (
            {"labels": LABELS.clip(-1)},
            "labels must be from 0 to 2 .* got -1 at row 0, position 3; .*-100",
        ),
        ({"kind": "ErnieForSequenceClassification", "labels": np.arange(6)}, "got 3 at index 3"),
        (
            {"kind": "ErnieForSequenceClassification", "labels": np.ones((3, 6), "float32")},
            "transposed",
        ),
        ({"kind": "ErnieModel", "task_type_ids": IDS}, "task_type_ids must be from 0 to"),
        ({"kind": MLM, "labels": IDS - 1}, r"labels must be from 0 to 49 \(vocab_size .* got -1"),
        ({"kind": MLM, "labels": IDS.T}, "labels must have shape .* transposed"),
        (
            {"kind": MLM, "masked_positions": np.array([3, 72])},
            "masked_positions must be from 0 to 71 .* got 72 at index 1",
        ),
        (
            {"kind": MLM, "masked_positions": np.array([3, 4]), "labels": IDS},
            r"labels must have shape \[2\], got \[6, 12\]; .*masked_positions",
        ),
        (
            {"kind": "ErnieForPretraining", "labels": IDS, "next_sentence_label": np.arange(6)},
            "next_sentence_label must be from 0 to 1 .* got 2 at index 2",
        ),
        ({"kind": QA, "start_positions": ONES}, "end_positions must be given"),
        (
            {"kind": QA, "start_positions": ONES, "end_positions": MASK},
            r"end_positions must have shape \[6\], got \[6, 12\]",
        ),
        (
            {"kind": QA, "start_positions": np.float32(ONES), "end_positions": ONES},
            "start_positions must have one of the dtypes",
        ),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_errors(inputs, text):
    with pytest.raises((TypeError, ValueError), match=f"guard_ernie: .*{text}"):
        run(**inputs)


@pytest.mark.parametrize(
    ("inputs", "text"),
    [
        ({"position_ids": TYPES}, "like a mask; the third positional argument"),
        (
            {"attention_mask": changed(MASK, 2, 0) * (IDS != 7), "input_ids": changed(IDS, 2, 0)},
            "hides all of row 2",
        ),
        ({"token_type_ids": TYPES[:, :1]}, r"token_type_ids has shape \[6, 1\]"),
        (
            {"kind": QA, "start_positions": changed(ONES, 2, -100), "end_positions": ONES},
            "start_positions is negative in row 2",
        ),
        (
            {"kind": QA, "start_positions": ONES, "end_positions": changed(ONES, 4, 12)},
            "end_positions is past the end of row 4",
        ),
        (
            {"kind": QA, "start_positions": changed(ONES, 3, 2), "end_positions": ONES},
            "after end_positions in row 3",
        ),
    ],
)
def test_warnings(inputs, text):
    with pytest.warns(UserWarning, match=text):
        run(**inputs)


def test_a_loss_that_reads_dropped_padding():
    model = pe.guard_ernie(build(QA), drop_padding=True)
    with pytest.warns(UserWarning, match="loss reads the padding"):
        model(**tensors(input_ids=IDS, start_positions=ONES, end_positions=ONES))


def test_numpy_ids():
    with pytest.raises(TypeError, match=r"got ndarray; make one with paddle\.to_tensor"):
        pe.guard_ernie(build())(IDS)


def test_a_boolean_mask_is_made_safe_for_float16():
    with pytest.warns(UserWarning, match="overflows float16"):
        given = Arguments("op", {"attention_mask": paddle.to_tensor([[[[True, False]]]])})
        mask = safe_in_float16(given, True)
    assert mask.astype("float16").numpy().ravel().tolist() == [0, -1e4]


def test_drop_padding_must_be_a_bool():
    with pytest.raises(TypeError, match="drop_padding must be True or False, got 'no'"):
        pe.guard_ernie(build(), drop_padding="no")


@pytest.mark.parametrize("model", [paddle.nn.Linear(1, 1), "ernie-3.0"])
def test_other_models_are_refused(model):
    with pytest.raises(TypeError, match="must be or contain PaddleNLP's ErnieModel"):
        pe.guard_ernie(model)
