"""paddle_ext.runtime.Session."""

import gc
import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import paddle
import pytest
from paddle.nn import functional as F

import paddle_ext as pe
from paddle_ext.inference.isolation import isolated
from paddle_ext.runtime import Session
from tests.inference.support import count_packed_models, export_function, noise
from tests.inference.test_precision import constant
from tests.support import modes, process

pytestmark = pytest.mark.any_paddle

TABLE, WEIGHT = noise(50, 96), noise(96, 96, seed=1)
IDS = np.arange(400).reshape(4, 100) % 50


def exported(folder, function, dtype, shape):
    with modes.program(modes.DEFAULT_IR):
        x, executor = paddle.static.data("x", shape, dtype), paddle.static.Executor()
        y = function(x)
        executor.run(paddle.static.default_startup_program())
        paddle.static.save_inference_model(str(folder / "model"), [x], [y], executor)
    pe.export(folder / "model", folder / "model.pext")
    return folder / "model.pext"


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    """Its table is read as it runs, and its weight is packed."""

    def network(ids):
        return F.linear(F.embedding(ids, constant(TABLE)), constant(WEIGHT))

    return exported(tmp_path_factory.mktemp("session"), network, "int32", [None, 100])


def check(session):
    (y,) = session.run({"x": IDS})
    np.testing.assert_allclose(y, TABLE[IDS] @ WEIGHT, atol=1e-4)
    return y.tobytes()


def test_it_needs_neither_the_file_nor_the_bytes_once_open(file, tmp_path):
    (copy := tmp_path / "my model 模型.pext").write_bytes(content := bytearray(file.read_bytes()))
    misaligned = memoryview(bytearray(b" ") + content)[1:]
    sessions = Session(copy), Session(content), Session(misaligned)
    copy.write_bytes(b"")
    content[:] = misaligned[:] = bytes(len(content))
    assert len(set(map(check, sessions))) == 1


def test_a_weight_that_is_packed_and_also_read(tmp_path):
    def network(x):
        return F.linear(x, weight := constant(WEIGHT)) + x * weight

    source = export_function(modes.DEFAULT_IR, network, tmp_path / "model", [96, 96])
    pe.export(source, tmp_path / "model.pext")
    (y,) = Session(tmp_path / "model.pext").run({"x0": (x := noise(96, 96, seed=2))})
    np.testing.assert_allclose(y, x @ WEIGHT + x * WEIGHT, atol=1e-4)


def test_callers_at_once_and_a_forked_child_get_the_same_bits(file):
    session = Session(file, threads=2)
    with ThreadPoolExecutor(4) as callers:
        assert set(callers.map(check, [session] * 20)) == {check(Session(file, threads=1))}
    assert isolated(lambda: (check(session), len(process.workers()))) == (check(session), 1)


def test_outputs_outlive_their_session_which_frees_its_model(file):
    before, session = count_packed_models(), Session(file)
    (y,) = session.run({"x": IDS})
    row, expected = y[1], y[1].copy()
    assert y.flags.writeable and count_packed_models() == before + 1
    del session, y
    gc.collect()
    check(Session(file))
    assert count_packed_models() == before and np.array_equal(row, expected)


@pytest.mark.parametrize(
    "ids",
    [IDS.tolist(), IDS.astype(">u2"), np.asfortranarray(IDS), paddle.to_tensor(IDS)],
    ids=type,
)
def test_any_form_of_an_array(file, ids):
    assert Session(file).run({"x": ids})[0].tobytes() == check(Session(file))


def test_an_empty_batch(file):
    assert Session(file).run({"x": IDS[:0]})[0].shape == (0, 100, 96)


@pytest.mark.parametrize(
    ("inputs", "kind", "text"),
    [
        (IDS, TypeError, r"inputs must be a dict of \['x'\], got ndarray"),
        ({"ids": IDS}, ValueError, r"inputs must hold \['x'\], got \['ids'\]"),
        ({"x": IDS, "y": IDS}, ValueError, r"inputs must hold \['x'\]"),
        ({"x": IDS / 2}, TypeError, "input 'x' must be int32, got float64"),
        ({"x": None}, TypeError, "input 'x' must be int32, got object"),
        ({"x": IDS + 2**32}, ValueError, "input 'x' must be int32, which cannot hold"),
        ({"x": IDS.T}, ValueError, r"input 'x' must have shape \[-1, 100\].* got \[100, 4\]"),
        ({"x": IDS[0]}, ValueError, r"input 'x' must have shape \[-1, 100\].* got \[100\]"),
        ({"x": np.ones([1] * 9, "i")}, ValueError, "input 'x' must have 2 axes, got 9"),
        ({"x": IDS + 1}, ValueError, ".*50"),
    ],
)
def test_bad_inputs(file, inputs, kind, text):
    session = Session(file)
    with pytest.raises(kind, match=f"^run: {text}"):
        session.run(inputs)
    check(session)


def flipped(at):
    return lambda content: content[:at] + bytes([content[at] ^ 1]) + content[at:][1:]


@pytest.mark.parametrize(
    ("damage", "text"),
    [
        (lambda content: b"", "not a file that paddle_ext.export wrote"),
        (lambda content: content[:40], "ends inside its header"),
        (lambda content: content[:-1], r"damaged: it must have \d+ bytes"),
        (lambda content: content + b"\n", r"damaged: it must have \d+ bytes"),
        (lambda content: content[:16] + b"\2" + content[17:], "has version 2.* upgrade paddle_ext"),
        (flipped(39), "past the format's limits"),
        (flipped(64), "graph does not match its checksum"),
        (flipped(750), "graph does not match its checksum"),
        (flipped(-9), "weights do not match their digest: its file .* export the model again"),
    ],
)
def test_damaged_files(file, damage, text, tmp_path):
    (copy := tmp_path / "model.pext").write_bytes(content := damage(file.read_bytes()))
    for given in (copy, content):
        with pytest.raises(ValueError, match=text):
            Session(given)


def test_bad_arguments(file, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"cannot open .*missing"):
        Session(tmp_path / "missing")
    os.mkfifo(tmp_path / "pipe")
    for path in (tmp_path, tmp_path / "pipe"):
        with pytest.raises(ValueError, match="it is not a file"):
            Session(path)
    with pytest.raises(ValueError, match="null byte"):
        Session(f"{file}\0")
    with pytest.raises(TypeError, match="must be a path or bytes, got int"):
        Session(3)
    for threads in (0, 2**32 + 1, 1.5, True):
        with pytest.raises((TypeError, ValueError), match="Session: threads must be"):
            Session(file, threads=threads)
    with pytest.raises(TypeError, match="cannot be pickled"):
        pickle.dumps(Session(file))


def test_weights_are_held_once_and_paddle_is_never_imported(tmp_path):
    def random(rows):
        return paddle.static.create_parameter([rows, 1024], "float32")

    def network(ids):
        x = F.embedding(ids, random(4096))
        for _ in range(12):
            x = F.relu(F.linear(x, random(1024)))
        return x

    code = """
        import sys
        from paddle_ext.runtime import Session, c_api
        def mib(field):
            return int(open("/proc/self/status").read().split(field)[1].split()[1]) >> 10
        c_api.library()
        before = mib("VmRSS")
        Session(sys.argv[1]).run({"x": [1]})
        print("paddle" in sys.modules, mib("VmHWM") - before)
    """
    has_paddle, mib = process.python(code, exported(tmp_path, network, "int64", [1])).split()
    assert has_paddle == "False" and 60 < int(mib) < 80, "the weights are 64 MiB"
