"""Builds the engine and the ops with g++ 9 and binutils 2.34, and the raw ops from those objects.

That takes a minute, so pytest runs it only when it is named.
"""

import re
import shutil
import subprocess
import sys

import pytest

from tests.support import process

# Paddle's build has no precompiled headers, and would take minutes for each of the two recipes.
# It compiles the op that is run, and is handed the other objects.
SHARING_COMPILER = """#!{python}
import os, shutil, sys
words = sys.argv[1:]
source = words[words.index("-c") + 1].rpartition("/custom_ops/")[2] if "-c" in words else None
if source in (None, "ops/conv/depthwise_conv2d.cc"):
    os.execv({compiler!r}, [{compiler!r}, *words])
shutil.copy(f"{objects}/{{source}}.o", words[words.index("-o") + 1])
"""

USE_RAW_OPS = """
        x, weight = paddle.ones([1, 1, 3, 3]), paddle.ones([1, 1, 3, 3])
        y = raw.paddle_ext_depthwise_conv2d(x, weight, [1, 1], [0] * 4, [1, 1], False, False, -1, 3)
        print(y.item(), pe.depthwise_conv2d(x, weight).item())

        paddle.enable_static()
        try:
            pe.depthwise_conv2d(paddle.ones([3]), paddle.ones([1, 1, 3, 3]))
        except ValueError as error:
            print(error)
"""
EXPECTED = "9.0 9.0\ndepthwise_conv2d: x must be 4-D"


def output_of(*command):
    return subprocess.check_output(command, text=True).strip()


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The environment in which the package has been built."""
    compiler = shutil.which("g++-9")
    assert compiler, "g++-9 must be on the PATH; .ci/run shows how to install it"
    env = {"CXX": compiler, "PADDLE_EXT_CACHE_DIR": tmp_path_factory.mktemp("cache")}
    process.python("import paddle_ext; paddle_ext.load_ops()", env=env)
    return env


@pytest.fixture
def objects(built):
    return next(built["PADDLE_EXT_CACHE_DIR"].glob("paddle_ext_ops-*.build")) / "objects"


@pytest.fixture
def sharing(built, objects, tmp_path):
    script = tmp_path / "g++"
    script.write_text(
        SHARING_COMPILER.format(python=sys.executable, compiler=built["CXX"], objects=objects)
    )
    script.chmod(0o755)
    return {**built, "CC": script, "CXX": script, "CCACHE_DISABLE": 1}


def test_the_tools_are_the_old_ones(built):
    objects = built["PADDLE_EXT_CACHE_DIR"].rglob("*.o")
    stamps = [re.search(rb"GCC: \(.*?\) (\d+)\.", o.read_bytes())[1] for o in objects]
    assert set(stamps) == {b"9"}
    for tool in ("as", "ld"):
        path = output_of(built["CXX"], f"-print-prog-name={tool}")
        assert output_of(path, "--version").splitlines()[0].endswith(" 2.34")


def test_the_ops_give_the_right_values(built):
    process.finish(process.start("-m", "paddle_ext", env=built))
    # One row makes a tile of one vector, whose array type g++ mistakes under a target pragma.
    code = """
        import numpy as np, paddle, paddle_ext as pe
        layer, x = paddle.nn.Linear(2, 2), paddle.ones([1, 2])
        layer.eval()
        np.testing.assert_allclose(pe.optimize(layer)(x), layer(x), atol=1e-5)
    """
    process.python(code, env={**built, "PYTHONWARNINGS": "error:optimize"})


def test_the_bytes_for_avx_vnni_are_what_a_new_assembler_makes(built, tmp_path):
    """Few machines could run them. This takes every register in every place."""
    header = (process.ROOT / "custom_ops/cpu/simd/integers.h").read_text()
    macro = re.search(r"#define PADDLE_EXT_VEX_BYTES(.*\\\n)+.*", header)[0]
    source, expected = [macro, "using V [[gnu::vector_size(32)]] = int;", "void f() {"], []
    for name, opcode in re.findall(r'BY_VNNI\("(\w+)", (\w+)\)', header):
        for n in range(16):
            total, a, b = n, (n + 5) % 16, (n + 11) % 16
            source.append(
                f'{{ register V s asm("ymm{total}"), a asm("ymm{a}"), b asm("ymm{b}"); '
                f'asm volatile(PADDLE_EXT_VEX_BYTES({opcode}) : "+x"(s) : "x"(a), "x"(b)); }}'
            )
            expected.append(f"{name} %ymm{b},%ymm{a},%ymm{total}")
    (tmp_path / "vnni.cc").write_text("\n".join([*source, "}"]))
    output_of(built["CXX"], "-mavx2", "-c", tmp_path / "vnni.cc", "-o", tmp_path / "vnni.o")
    listing = output_of("objdump", "-d", tmp_path / "vnni.o")
    assert len(expected) == 32 and re.findall(r"\{vex\} (.*)", listing) == expected


def test_raw_ops_by_load(sharing, tmp_path):
    code = """
        import sys, paddle, paddle_ext as pe
        from paddle.utils import cpp_extension
        raw = cpp_extension.load(name="mine", build_directory=sys.argv[1], **pe.extension_args())
    """
    assert EXPECTED in process.python(code + USE_RAW_OPS, tmp_path, env=sharing)


def test_raw_ops_from_a_setup_script(sharing, tmp_path):
    project, site = (
        shutil.copytree(process.ROOT / "demos/raw_ops", tmp_path / "project"),
        tmp_path / "site",
    )
    pip = ["-m", "pip", "install", "--no-build-isolation", "--no-index", "--target", site, project]
    process.finish(process.start(*pip, env=sharing))
    code = """
        import paddle, raw_ops as raw, paddle_ext as pe
    """
    assert EXPECTED in process.python(code + USE_RAW_OPS, env=sharing, cwd=site)
