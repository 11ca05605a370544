"""Every private Paddle API, version difference and patch: the folder to read for a new Paddle."""

# mypy: implicit-reexport
# ruff: noqa: F401
from .custom_ops import (
    append_op,
    extension_flags,
    op_exists,
    op_schema,
    paddle_build,
    refresh_legacy_op_table,
    register_ops,
    remove_op_of,
    run_eager_op,
)
from .modes import (
    BUILDING_A_GRAPH,
    HAS_PIR,
    amp_is_on,
    in_dygraph,
    in_legacy_graph,
    is_loaded_layer,
    is_pir_program,
    is_program,
    runs_in_every_mode,
)
from .out_variables import write_into
from .programs import read_graph
from .tensors import (
    Array,
    EagerTensor,
    Tensor,
    device_of,
    dtype_name,
    is_dense_on_cpu,
    is_graph_value,
    is_same,
    is_tensor,
    npu_uses_private_formats,
    to_numpy,
)
