"""CANN's DataFlow style of pipeline, for Python functions and Paddle models on any machine."""

# ruff: noqa: F403, F405
from . import flow_func, utils
from ._cann import FlowGraphProcessPoint, msg_type_register
from ._describe.batches import CountBatch, TimeBatch
from ._describe.nodes import FlowData, FlowNode
from ._describe.points import Framework, FuncProcessPoint, GraphProcessPoint
from ._describe.pyflow import method, npu_model, pyflow
from ._errors import DfAbortException, DfException
from ._run.graph import FlowGraph
from ._run.session import finalize, init
from ._values import FlowFlag, FlowInfo, Tensor, TensorDesc, alloc_tensor
from ._work import get_running_device_id, get_running_instance_id, get_running_instance_num
from .data_type import *

__all__ = [
    "DT_BOOL",
    "DT_DOUBLE",
    "DT_FLOAT",
    "DT_FLOAT16",
    "DT_INT8",
    "DT_INT16",
    "DT_INT32",
    "DT_INT64",
    "DT_STRING",
    "DT_UINT8",
    "DT_UINT16",
    "DT_UINT32",
    "DT_UINT64",
    "CountBatch",
    "DfAbortException",
    "DfException",
    "FlowData",
    "FlowFlag",
    "FlowGraph",
    "FlowGraphProcessPoint",
    "FlowInfo",
    "FlowNode",
    "Framework",
    "FuncProcessPoint",
    "GraphProcessPoint",
    "Tensor",
    "TensorDesc",
    "TimeBatch",
    "alloc_tensor",
    "finalize",
    "flow_func",
    "get_running_device_id",
    "get_running_instance_id",
    "get_running_instance_num",
    "init",
    "method",
    "msg_type_register",
    "npu_model",
    "pyflow",
    "utils",
]
