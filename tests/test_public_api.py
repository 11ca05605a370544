"""Programs are written against what the docs show. Add to it; never change or remove."""

import enum
import inspect
import re
from pathlib import Path

import paddle_ext as pe
import paddle_ext.dataflow as df
from tests.support.process import ROOT


def describe(name, item):
    if inspect.ismodule(item):
        return [
            line
            for member in item.__all__
            for line in describe(f"{name}.{member}", getattr(item, member))
        ]
    if isinstance(item, enum.EnumMeta):
        return [f"{name}.{member}" for member in item.__members__]
    if not callable(item):
        return [name]
    signature = inspect.signature(item.__new__ if item is pe.LoDArray else item)
    parameters = [
        p.replace(annotation=p.empty) for p in signature.parameters.values() if p.name != "cls"
    ]
    lines = [f"{name}{inspect.Signature(parameters)}".replace(repr(df.Tensor), "Tensor")]
    for owner in getattr(item, "__mro__", ()):
        if owner.__module__.startswith("paddle_ext"):
            for key, member in vars(owner).items():
                if inspect.isfunction(member) and not key.startswith("_"):
                    lines += describe(f"{name}.{key}", member)
    return lines


def documented_words():
    """Those in code spans and code blocks."""
    pages = [path.read_text("utf-8") for path in (ROOT / "README.md", *ROOT.glob("docs/*.md"))]
    code = [span for page in pages for span in re.findall(r"```.*?```|`[^`]+`", page, re.DOTALL)]
    return set(re.findall(r"\w+", " ".join(code)))


def test_signatures():
    words = documented_words() | {name for name in df.__all__ if name.startswith("DT_")}
    assert set(pe.__all__) <= words
    lines = describe("pe", pe) + describe("pe.ext_op", pe.ext_op) + describe("df", df)
    lines += describe("pe.runtime", pe.runtime)
    shown = [line for line in lines if words.issuperset(line.partition("(")[0].split("."))]
    assert shown == Path(__file__).with_name("public_api.txt").read_text().splitlines()
