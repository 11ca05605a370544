"""Reads and writes the files of an exported model, in either IR."""

from __future__ import annotations

import contextlib
import io
import json
import math
import pickle
import struct
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import paddle
from paddle.base import core, framework
from paddle.base.proto import framework_pb2

from .graph import Graph, Node, Value
from .legacy import DENSE
from .modes import HAS_PIR, static_mode
from .programs import read_graph

# In the name of a parameter that no file holds, such as a recurrent layer's dropout state.
UNSTORED = "__non_persistable"

_TYPES = framework_pb2.VarType
_ARRAY_TYPES = {
    _TYPES.FP32: "<f4",
    _TYPES.FP16: "<f2",
    _TYPES.BF16: "<u2",
    _TYPES.INT32: "<i4",
    _TYPES.INT64: "<i8",
    _TYPES.INT8: "i1",
    _TYPES.BOOL: "?",
}
_VERSION = [1] if paddle.__version__.startswith("3.0") else []  # later Paddles supply their own


class _Record(NamedTuple):
    """One tensor of a .pdiparams file, which holds them in the order of their names."""

    header: bytes
    data: Any


class SavedModel:
    """``graph`` edits the model. ``arrays`` holds its parameters, with bfloat16 as its bits."""

    def __init__(self, graph_file: Path) -> None:
        self._is_pir = graph_file.suffix == ".json"
        if self._is_pir and not HAS_PIR:
            raise ValueError(f"{graph_file} is in the format of Paddle 3, and this is Paddle 2.")
        with self.editing():
            try:
                self.graph: Graph = read_graph(self._read_program(graph_file))
            except Exception as error:  # Paddle has no error type of its own
                raise ValueError(
                    f"{graph_file} is damaged, or is not a model that this Paddle can read: {error}"
                ) from error
        self.arrays: dict[str, np.ndarray[Any, Any]] = {}
        self._records: dict[str, _Record] = {}
        self._read_parameters(graph_file.with_suffix(".pdiparams"), self._parameter_names())
        # As the file has them, before any is mended.
        self.op_types = {n.type.removeprefix("legacy.").rstrip("_") for n in self.graph.nodes}
        self.graph.mend_kernels()

    def inputs(self) -> dict[str, Value]:
        """What is fed to the model, by name, in the predictor's order."""
        feeds = sorted((node for node in self.graph.blocks[0] if node.is_feed), key=self._column)
        return {
            node.attributes.get("name", y.handle): y for node in feeds if (y := node.outputs[0])
        }

    def outputs(self) -> dict[str, Value]:
        """The same of what is fetched."""
        fetches = [node for node in self.graph.blocks[0] if node.type == "fetch"]
        # The legacy IR may mark an output with an op of its own, in front of the fetch.
        marked = {node.outputs[0]: node.inputs[0] for node in fetches}
        last = [node for node in fetches if self._is_pir or node.handles[0].type == "fetch"]
        return {
            node.attributes.get("name", x.handle): marked.get(x, x)
            for node in sorted(last, key=self._column)
            for x in node.inputs
        }

    def _column(self, node: Node) -> int:
        if self._is_pir:
            return int(node.attributes.get("col", 0))
        return int(node.handles[0].attr("col")) if node.handles[0].has_attr("col") else 0

    def editing(self) -> Any:
        """A context that puts Paddle in the mode that the model's IR needs."""
        return contextlib.nullcontext() if self._is_pir else static_mode(pir=False)

    def _read_program(self, path: Path) -> Any:
        if not self._is_pir:
            framework_pb2.ProgramDesc.FromString(path.read_bytes()).blocks[0]  # or Paddle may abort
            return framework.Program.parse_from_string(path.read_bytes())
        json.loads(path.read_bytes())["program"]
        program = paddle.pir.Program()
        core.deserialize_pir_program(str(path), program, *_VERSION)
        return program

    def _parameter_names(self) -> list[str]:
        program = self.graph.program
        if not self._is_pir:
            variables = [v for block in program.blocks for v in block.desc.all_vars()]
            return sorted({v.name() for v in variables if v.persistable() and v.type() == DENSE})
        nodes = read_graph(program).nodes
        stored = (n for n in nodes if n.type == "parameter" and n.handles[-1].result(0).persistable)
        return sorted({node.attributes["parameter_name"] for node in stored})

    def _read_parameters(self, path: Path, names: list[str]) -> None:
        content = path.read_bytes() if names else b""
        file = io.BytesIO(content)

        def number(form: str) -> int:
            return int(struct.unpack(form, file.read(struct.calcsize(form)))[0])

        for name in names:
            try:
                start = file.tell()
                for _level in range(number("<4xQ")):
                    file.seek(number("<Q"), io.SEEK_CUR)
                tensor = _TYPES.TensorDesc.FromString(file.read(number("<4xI")))
                size = math.prod(tensor.dims) * core.size_of_dtype(
                    core.VarDesc.VarType(tensor.data_type)
                )
                data = np.frombuffer(content, "uint8", size, file.tell())
            except Exception as error:
                raise ValueError(
                    f"{path} is truncated or damaged, at the parameter {name}."
                ) from error
            self._records[name] = _Record(content[start : file.tell()], data)
            if tensor.data_type in _ARRAY_TYPES:
                self.arrays[name] = data.view(_ARRAY_TYPES[tensor.data_type]).reshape(tensor.dims)
            file.seek(size, io.SEEK_CUR)
        if file.read(1):
            raise ValueError(
                f"{path} holds more than {len(names)} parameters; it may be another model's."
            )

    def write(self, graph_file: Path, new_parameters: Mapping[str, np.ndarray[Any, Any]]) -> None:
        """``new_parameters`` are float32 vectors. Parameters that no op reads are left out."""
        program = self.graph.program
        if self._is_pir:
            # Overwriting, not indented, and with the attributes for training.
            core.serialize_pir_program(program, str(graph_file), *_VERSION, True, False, True)
        else:
            _drop_unused_variables(program)
            graph_file.write_bytes(program.desc.serialize_to_string())
        names = self._parameter_names()
        if not names:  # the predictor refuses an empty file
            return
        with graph_file.with_suffix(".pdiparams").open("wb") as file:
            for name in names:
                file.writelines(
                    _record_of(new_parameters[name])
                    if name in new_parameters
                    else self._records[name]
                )
        info = graph_file.with_suffix(".pdiparams.info")
        # paddle.jit.load wants an entry for each parameter. A source with none lacks the file.
        if info.exists() or not (self._is_pir or self._records):
            frozen = {"stop_gradient": True, "trainable": False}
            info.write_bytes(
                pickle.dumps({name: {"structured_name": name, **frozen} for name in names}, 2)
            )


def _record_of(vector: np.ndarray[Any, Any]) -> _Record:
    description = _TYPES.TensorDesc(data_type=_TYPES.FP32, dims=vector.shape).SerializeToString()
    return _Record(struct.pack("<IQII", 0, 0, 0, len(description)) + description, vector.data)


def _drop_unused_variables(program: Any) -> None:
    ops = [op for block in program.blocks for op in block.ops]
    used = {name for op in ops for name in op.input_arg_names + op.output_arg_names}
    block = program.global_block()
    for name in [name for name in block.vars if name not in used]:
        block._remove_var(name, sync=False)
