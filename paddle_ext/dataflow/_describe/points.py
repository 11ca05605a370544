"""Process points: what a FlowNode runs."""

from __future__ import annotations

import enum
import functools
import inspect
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from .. import flow_func
from .._cann import absence, absent
from .._errors import DfException, check_call, count, field, read_json
from .._work import Step, is_generator
from .nodes import FlowNode
from .paddle_targets import CustomOp, Preopened, SavedModel
from .process_point import ProcessPoint
from .returns import returns_nothing


class Framework(enum.Enum):
    """Only PADDLE's models can be loaded."""

    PADDLE = "paddle"
    TENSORFLOW = "tensorflow"
    ONNX = "onnx"
    MINDSPORE = "mindspore"


def _check_arity(subject: object, has: tuple[int, int], needs: tuple[int, int]) -> None:
    if has != needs:
        raise DfException(
            f"{subject} has {has[0]} inputs and {has[1]} outputs, but the node has {needs[0]} and "
            f"{needs[1]}."
        )


class FuncProcessPoint(ProcessPoint):
    """Runs a function, a ``flow_func`` class, or the Paddle custom op that a JSON config names.

    ``workspace_dir`` is accepted for CANN's sake: builds go to the package's cache.
    """

    def __init__(
        self,
        compile_config_path: str | os.PathLike[str] | None = None,
        name: str | None = None,
        py_func: Callable[..., Any] | None = None,
        workspace_dir: str | None = None,
    ) -> None:
        if (compile_config_path is None) == (py_func is None):
            raise DfException(
                "FuncProcessPoint: pass exactly one of compile_config_path and py_func."
            )
        self._function, self._parameters = py_func, dict[str, Any]()
        if compile_config_path is not None:
            self._read_config(Path(compile_config_path))
        elif not callable(py_func):
            raise DfException(
                f"FuncProcessPoint: py_func must be a function or a class, got {py_func!r}."
            )
        self.name = name or getattr(py_func, "__name__", None)
        self.is_class = inspect.isclass(py_func)

    def _read_config(self, path: Path) -> None:
        config = read_json(path)
        functions = field(path, config, "func_list", list)
        if len(functions) != 1:
            raise DfException(f'{path}: "func_list" must hold one function, got {len(functions)}.')
        self._config_path, self._op = path, field(path, functions[0], "func_name", str)
        inputs, outputs = (
            count(f'{path}: "{key}"', field(path, config, key, int), 1)
            for key in ("input_num", "output_num")
        )
        self._arity = inputs, outputs
        workspace = Path(field(path, config, "workspace", str))
        folders = [
            folder for folder in (path.parent / workspace, workspace) if os.path.isdir(folder)
        ]
        if not folders:
            raise DfException(
                f'{path}: "workspace" must be a folder, from this file or the current folder, got '
                f'"{workspace}".'
            )
        self._workspace = folders[0].resolve()

    def set_init_param(self, attr_name: str, attr_value: Any) -> None:
        """Sets a keyword argument of the function, or an attribute of the class or the op."""
        self._parameters[attr_name] = attr_value

    add_invoked_closure = absent("add_invoked_closure", "give the model a node of its own")

    def _steps(self, input_num: int, output_num: int) -> list[Step]:
        if inspect.isclass(self._function):
            return flow_func._steps(self._function, input_num, output_num)
        return [Step(range(input_num), range(output_num), None, is_generator(self._function))]

    def _returns_nothing(self, method: str | None) -> bool:
        return returns_nothing(self._function)

    def _opener(self, input_num: int, output_num: int) -> Callable[[], Any]:
        if self._function is None:
            _check_arity(self._config_path, self._arity, (input_num, output_num))
            open_op = functools.partial(CustomOp, self._workspace, self._op, dict(self._parameters))
            op = open_op()
            _check_arity(self._op, (op.input_num, op.output_num), self._arity)
            return Preopened(open_op, op)
        if inspect.isclass(self._function):
            arity, parameters = (input_num, output_num), dict(self._parameters)
            meta = flow_func.PyMetaParams(self.name or "", arity, parameters)
            return functools.partial(flow_func._construct, self._function, meta)
        if inspect.isfunction(self._function):
            complaint = f"{self._function.__name__} cannot take {input_num} inputs"
            check_call(complaint, self._function, *range(input_num), **self._parameters)
        return functools.partial(_bound, self._function, dict(self._parameters))


def _bound(function: Callable[..., Any], parameters: dict[str, Any]) -> Callable[..., Any]:
    return functools.partial(function, **parameters)


class GraphProcessPoint(ProcessPoint):
    """Runs a saved inference model: the prefix given to ``jit.save``, or its .json or .pdmodel.

    ``load_params={"input_data_names": "b,a"}`` says which of the model's inputs each input of the
    node is. Its other keys, and ``compile_config_path``, are accepted for CANN's sake.
    """

    def __init__(
        self,
        framework: Framework,
        graph_file: str | os.PathLike[str],
        load_params: Any = None,
        compile_config_path: str = "",
        name: str | None = None,
    ) -> None:
        if isinstance(framework, Framework) and framework is not Framework.PADDLE:
            raise absence(
                f"loader of {framework.name} models",
                "convert the model with X2Paddle, or run it in a @pyflow class",
            )
        if framework is not Framework.PADDLE:
            raise DfException(
                f"GraphProcessPoint: framework must be Framework.PADDLE, got {framework!r}."
            )
        paths = [Path(f"{os.fspath(graph_file)}{suffix}") for suffix in (".json", ".pdmodel", "")]
        graphs = [path for path in paths if path.suffix in (".json", ".pdmodel") and path.is_file()]
        if not graphs:
            raise DfException(
                "GraphProcessPoint: graph_file must name a saved .json or .pdmodel, got "
                f"{paths[-1]}."
            )
        self._graph, self.name = graphs[0].resolve(), name or graphs[0].stem
        self._input_names = _input_names(load_params)

    def fnode(self, input_num: int, output_num: int, name: str | None = None) -> FlowNode:
        """A new node that runs this model."""
        node = FlowNode(input_num, output_num, name)
        node.add_process_point(self)
        return node

    def _opener(self, input_num: int, output_num: int) -> Callable[[], Any]:
        open_model = functools.partial(SavedModel, self._graph, self._input_names)
        try:
            model = open_model()
        except Exception as error:  # Paddle has no error type of its own
            raise DfException(f"cannot load {self._graph}: {error}") from error
        _check_arity(self._graph, (model.input_num, model.output_num), (input_num, output_num))
        return Preopened(open_model, model)


def _input_names(load_params: Any) -> list[str]:
    """Empty for the model's own order."""
    if load_params and not isinstance(load_params, Mapping):
        raise DfException(f"GraphProcessPoint: load_params must be a dict, got {load_params!r}.")
    names = (load_params or {}).get("input_data_names") or []
    if isinstance(names, str):
        return [name.strip() for name in names.split(",")]
    if not isinstance(names, (list, tuple)) or not all(isinstance(name, str) for name in names):
        raise DfException(
            "GraphProcessPoint: input_data_names must be names, in a list or joined by commas, "
            f"got {names!r}."
        )
    return list(names)
