"""The demos run in this process, because importing PaddleNLP takes longer than they do."""

import re
import runpy

import pytest

from tests.support import process


@pytest.fixture
def run(monkeypatch, capsys):
    def run(name):
        monkeypatch.setattr("sys.argv", [name])
        runpy.run_path(str(process.ROOT / "demos" / name), run_name="__main__")
        return capsys.readouterr().out

    return run


def test_forum(run):
    out = run("forum_ernie_softmax.py")
    assert "stock: fails" in out and "injected" in out
    assert "guarded: logits of shape [200, 946, 7]" in out
    assert "guard_ernie: input_ids must be from" in out


def test_serving(run):
    out = run("serve_ernie.py")
    shapes, errors = zip(*re.findall(r"logits of shape (.*), within (\S+)", out))
    assert shapes == ("[1, 12, 7]", "[3, 40, 7]")
    assert all(float(error) < 1e-4 for error in errors)
    assert "check_ernie_inputs: input_ids must be from 0 to 999" in out
