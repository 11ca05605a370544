"""A server's checks. tests/ernie holds the same rules against PaddleNLP's models."""

import json

import numpy as np
import paddle
import pytest

import paddle_ext as pe

pytestmark = pytest.mark.filterwarnings("error:check_ernie_inputs")

SIZES = {"vocab_size": 50, "max_position_embeddings": 6, "type_vocab_size": 2}
CONFIG = {
    **SIZES,
    "model_type": "ernie",
    "architectures": ["ErnieForTokenClassification"],
    "id2label": {"0": "O", "1": "人名", "2": "地名"},
    "num_attention_heads": 2,
    "hidden_size": 4,
}
PAGES = {**SIZES, "model_type": "ernie_layout", "max_2d_position_embeddings": 1024}
IDS = np.array([[2, 49, 7, 3], [2, 3, 0, 0]])
MASK = IDS > 0
BOXES = IDS[..., None] * [1, 2, 3, 4]


@pytest.mark.parametrize("convert", [np.asarray, paddle.to_tensor])
@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_good_inputs_pass_and_a_bad_id_is_located(convert, dtype):
    ids = IDS.astype(dtype)
    inputs = {"token_type_ids": ids % 2, "attention_mask": MASK, "labels": ids % 3}
    inputs = {name: convert(value) for name, value in inputs.items()}
    assert pe.check_ernie_inputs(CONFIG, input_ids=convert(ids), **inputs) is None
    with pytest.raises(ValueError) as caught:
        pe.check_ernie_inputs(CONFIG, input_ids=convert(ids + 1), **inputs)
    assert str(caught.value).startswith(
        "check_ernie_inputs: input_ids must be from 0 to 49 (vocab_size is 50), got 50 at row 0, position 1;"
    )


@pytest.mark.parametrize(
    ("config", "inputs", "text"),
    [
        (SIZES, {"input_ids": np.tile(IDS, 2)}, "at most 6 tokens .* got 8"),
        (SIZES, {"input_ids": IDS[0]}, "add a batch axis"),
        (SIZES, {"input_ids": np.array(3)}, "add a batch axis"),
        (SIZES, {"input_ids": None}, "exactly one of input_ids and inputs_embeds"),
        (SIZES, {"input_ids": IDS.tolist()}, "input_ids must be a NumPy array .* got list"),
        (SIZES, {"input_ids": IDS * 1.0}, "input_ids must have one of the dtypes .* got float64"),
        (SIZES, {"attention_mask": IDS.astype(str)}, "attention_mask must have a real dtype"),
        (SIZES, {"attention_mask": MASK[:, :3]}, r"attention_mask must have shape \[2, 4\]"),
        (SIZES, {"token_type_ids": IDS}, "token_type_ids must be from 0 to 1"),
        (SIZES, {"att_mask": MASK}, r"among .*attention_mask.* got \['att_mask'\]"),
        (SIZES, {"labels": IDS}, r"inputs of ErnieModel .* got \['labels'\]"),
        (CONFIG, {"labels": IDS}, r"labels must be from 0 to 2 \(num_labels is 3\), got 49"),
        (CONFIG, {"attention_mask": np.ones((2, 3, 4, 4), bool)}, r"shape \[2, 2, 4, 4\]"),
        (
            CONFIG,
            {
                "input_ids": None,
                "inputs_embeds": np.full((2, 4, 4), np.nan),
                "attention_mask": MASK,
            },
            "inputs_embeds must be finite",
        ),
        ({**SIZES, "model_type": "ernie_m"}, {"token_type_ids": IDS % 2}, "inputs of ErnieMModel"),
        (
            {**SIZES, "model_type": "ernie_m"},
            {"position_ids": np.arange(4) + 1},
            "position_ids must be from 0 to 3 .*less 2 that this model reserves",
        ),
        (PAGES, {}, "bbox must be given"),
        (PAGES, {"bbox": BOXES[0]}, r"bbox must have shape \[2, 4, 4\]"),
        (PAGES, {"bbox": BOXES * 6}, "bbox must be from 0 to 1023 .* 1176 at row 0, position 1"),
        (
            PAGES,
            {"bbox": BOXES[..., ::-1]},
            r"left <= right .* \[8, 6, 4, 2\] at row 0, position 0",
        ),
        (PAGES, {"bbox": BOXES, "image": np.ones((2, 8, 8, 3))}, "image .* channels first"),
        (PAGES, {"bbox": BOXES, "attention_mask": MASK[:1]}, r"shape \[2, 4\], got \[1, 4\]"),
        ({}, {}, "config must have vocab_size"),
        ({**SIZES, "vocab_size": "50"}, {}, "config's vocab_size must be an integer, got '50'"),
        ({**SIZES, "model_type": "llama"}, {}, "model_type must be one of .* got 'llama'"),
        ({**SIZES, "init_class": "GPTModel"}, {}, "must have a model_type.* 'GPTModel'"),
        ({**SIZES, "architectures": "BertModel"}, {}, "architectures must be a list"),
        (None, {}, "config must be a PaddleNLP config.* got NoneType"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_errors(config, inputs, text):
    with pytest.raises((TypeError, ValueError), match=f"^check_ernie_inputs: .*{text}"):
        pe.check_ernie_inputs(config, **{"input_ids": IDS, **inputs})


def test_warnings_name_this_function():
    with pytest.warns(UserWarning, match="^check_ernie_inputs: .* hides all of row 0"):
        pe.check_ernie_inputs(SIZES, input_ids=IDS, attention_mask=MASK & False)


@pytest.mark.parametrize(
    ("config", "inputs", "text"),
    [
        (SIZES, {"attention_mask": ~MASK}, "padding of row 1 kept, so it looks inverted"),
        (SIZES, {"position_ids": MASK * 1}, "got the mask of their padding"),
        (PAGES, {"bbox": BOXES}, "does not hide padding by itself, got none, and padding at row 1"),
    ],
)
def test_what_certainly_gives_a_wrong_answer_is_an_error(config, inputs, text):
    with pytest.raises(ValueError, match=text):
        pe.check_ernie_inputs(config, input_ids=IDS, **inputs)


def test_roberta_counts_only_real_tokens():
    config = {**SIZES, "model_type": "roberta", "pad_token_id": 1}
    pe.check_ernie_inputs(config, input_ids=np.array([[5] * 4 + [1] * 9]))
    with pytest.raises(ValueError, match=r"at most 4 tokens .* got 5"):
        pe.check_ernie_inputs(config, input_ids=np.array([[5] * 5]))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_and_folders(tmp_path, encoding):
    path = tmp_path / "config.json"
    path.write_bytes(json.dumps(CONFIG, ensure_ascii=False).encode(encoding))
    for config in (path, str(path), tmp_path):
        with pytest.raises(ValueError, match="num_labels is 3"):
            pe.check_ernie_inputs(config, input_ids=IDS, labels=IDS)


def test_the_config_of_early_paddlenlp():
    encoder = {**SIZES, "init_class": "ErnieMModel"}
    config = {"init_args": [encoder], "init_class": "UIEM"}
    with pytest.raises(ValueError, match="at most 4 tokens"):
        pe.check_ernie_inputs(config, input_ids=np.full((1, 5), 7))


@pytest.mark.parametrize(
    ("content", "text"), [(None, "No such file"), (b'{"vocab_size": 5,}', "line 1 column")]
)
def test_unreadable_files(tmp_path, content, text):
    if content:
        (tmp_path / "config.json").write_bytes(content)
    with pytest.raises(
        ValueError, match=f"config must be a JSON file, got .*config.json: .*{text}"
    ):
        pe.check_ernie_inputs(tmp_path, input_ids=IDS)
