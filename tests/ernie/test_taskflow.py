"""PaddleNLP's Taskflow, unedited, under ``python -m paddle_ext run``."""

import json
import sys

import pytest
from paddlenlp.transformers import ErnieTokenizer

from tests.ernie import models
from tests.support import process

PROGRAM = """
import json, sys
from paddlenlp import Taskflow

task = Taskflow("text_classification", model="finetune", task_path=sys.argv[1], batch_size=2)
print(json.dumps(task(["a b c", "c a", "b b a c a"]), default=float))
"""


def test_it_classifies_as_without_us(tmp_path):
    (vocabulary := tmp_path / "words.txt").write_text("[PAD]\n[CLS]\n[SEP]\n[MASK]\n[UNK]\na\nb\nc")
    ErnieTokenizer(str(vocabulary)).save_pretrained(str(folder := tmp_path / "model"))
    models.build("ErnieForSequenceClassification").save_pretrained(str(folder))
    (folder / "id2label.json").write_text(json.dumps(dict(enumerate("xyz"))))

    def predictions(*launcher):
        program = process.start(*launcher, "-c", PROGRAM, folder, env={"PPNLP_HOME": tmp_path})
        out, err = process.finish(program)
        return [each["predictions"][0] for each in json.loads(out.splitlines()[-1])], err

    expected, _ = predictions()
    found, err = predictions("-m", "paddle_ext", "run", "--verbose", "--check", sys.executable)
    assert "whole, on a session" in err and "agrees with stock" in err
    assert len(found) == 3
    assert found == [{**each, "score": pytest.approx(each["score"], 1e-4)} for each in expected]
