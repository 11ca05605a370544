"""The engine as a library of its own."""

import re
import shlex

import pytest

from paddle_ext.__main__ import main
from paddle_ext._native import engine, library
from tests.native.build import STORED_FILE, Toolchain, run

pytestmark = pytest.mark.any_paddle


def test_a_c_program_serves_a_graph(graphs, tmp_path):
    assert run(Toolchain(tmp_path).checker("check_api.c"), *graphs) == f"{len(graphs)} ok\n"


def test_the_demo_builds_with_the_flags_that_we_print(tmp_path, capsys):
    assert main(["flags"]) == 0
    flags, demo = shlex.split(capsys.readouterr().out), engine.SOURCES.parent / "demos/serve.c"
    run("cc", "-Wall", "-Wextra", "-Werror", demo, *flags, "-o", tmp_path / "serve")
    assert run(tmp_path / "serve", STORED_FILE).startswith("output_0 [1, 5]\nopened in ")


def test_it_needs_only_the_systems_libraries():
    needed = re.findall(r"NEEDED\s+(\S+?)\.so", run("objdump", "-p", engine.library_path()))
    system = {"libc", "libm", "libpthread", "libgcc_s", "libstdc++"}
    assert "libc" in needed and {n for n in needed if not n.startswith("ld-")} <= system


def test_it_exports_its_header_and_ties_the_ops_to_itself():
    symbols = run("nm", "-D", "--defined-only", engine.library_path())
    declared = re.findall(r"(pext_\w+)\(", (engine.SOURCES / "api/paddle_ext.h").read_text())
    assert set(re.findall(r"(\w+)@@PADDLE_EXT_1$", symbols, re.M)) == set(declared)
    (private,) = set(re.findall(r"PADDLE_EXT_PRIVATE_\w+", symbols))
    assert private in run("objdump", "-p", library.library()._name)
