"""CANN's DataFlow style of pipeline, for Python functions and Paddle models on any machine."""

from . import utils
from ._errors import DfException
from ._graph import FlowGraph
from ._nodes import CountBatch, FlowData, FlowNode
from ._points import Framework, FuncProcessPoint, GraphProcessPoint
from ._pyflow import method, pyflow
from ._session import finalize, init
from ._values import FlowInfo, Tensor, TensorDesc

__all__ = [
    "CountBatch",
    "DfException",
    "FlowData",
    "FlowGraph",
    "FlowInfo",
    "FlowNode",
    "Framework",
    "FuncProcessPoint",
    "GraphProcessPoint",
    "Tensor",
    "TensorDesc",
    "finalize",
    "init",
    "method",
    "pyflow",
    "utils",
]
