"""Programs are written against these signatures. Add to them; never change or remove."""

import enum
import inspect
from pathlib import Path

import paddle_ext as pe
import paddle_ext.dataflow as df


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


def test_signatures():
    pinned = Path(__file__).with_name("public_api.txt").read_text().splitlines()
    assert describe("pe", pe) + describe("df", df) == pinned
