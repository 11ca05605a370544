"""The folders of docs/architecture.md, and the one direction of their dependencies."""

import ast
import re

import pytest

from tests.support.process import ROOT

pytestmark = pytest.mark.any_paddle

CPP_LAYERS = {
    "core": set(),
    "cpu": {"core"},
    "npu": {"core"},
    "network": {"core", "cpu"},
    "api": {"core", "cpu", "network"},
    "ops": {"core", "cpu", "npu", "network", "paddle"},
}
SHARED = {"_native", "_paddle"}
PYTHON_LAYERS = {
    "_launcher": set(),
    "_paddle": set(),
    "_native": {"_paddle"},
    "_ir": SHARED,
    "boxes": SHARED,
    "callbacks": SHARED,
    "conv": SHARED,
    "dataflow": {*SHARED, "inference"},
    "guards": {*SHARED, "_stored_pickles"},
    "inference": {*SHARED, "_ir", "runtime"},
    "training": {*SHARED, "_ir", "conv"},
}
ROOT_MODULES = {
    "__init__.py",
    "__main__.py",
    "_api.py",
    "_self_check.py",
    "_stored_pickles.py",
    "ext_op.py",
    "runtime.py",
}
PRIVATE = re.compile(r"\bpaddle\.(base|pir|framework|jit\.sot|jit\.dy2static)|_C_ops")
PACKAGE = ROOT / "paddle_ext"


def imported_folders(path):
    """The folders of the package that a module imports from."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.level == len(path.relative_to(PACKAGE).parts):
            yield from [node.module.split(".")[0]] if node.module else [n.name for n in node.names]


def test_cpp_includes_point_one_way():
    for path in (ROOT / "custom_ops").rglob("*.*"):
        layer = path.relative_to(ROOT / "custom_ops").parts[0]
        included = set(re.findall(r'#include "(\w+)/', path.read_text(encoding="utf-8")))
        assert included <= CPP_LAYERS[layer] | {layer}, path


def test_cpp_files_live_in_the_folder_of_their_concern():
    assert not list((ROOT / "custom_ops/ops").glob("*.*"))
    names = [path.name for path in (ROOT / "custom_ops").rglob("*.cc")]
    assert len(names) == len(set(names)), "Paddle 2.6's own build needs unique names"


def test_python_imports_point_one_way():
    assert {path.name for path in PACKAGE.glob("*.py")} <= ROOT_MODULES
    for path in PACKAGE.glob("*/**/*.py"):
        folder = path.relative_to(PACKAGE).parts[0]
        assert set(imported_folders(path)) <= PYTHON_LAYERS[folder] | {folder}, path


def test_private_paddle_is_used_in_one_folder():
    users = {path for path in PACKAGE.rglob("*.py") if PRIVATE.search(path.read_text("utf-8"))}
    users.remove(PACKAGE / "__init__.py")  # it keeps SOT from tracing the import of that folder
    assert {path.parent.name for path in users} == {"_paddle"}
