"""How the legacy IR spells the ops that we read, in terms of PIR's."""

from __future__ import annotations

from typing import NamedTuple


class Spelling(NamedTuple):
    """``inputs`` has a word for each of PIR's operands: its sources, of which the first present
    counts. A capitalised source is an input slot, ``*`` marks a list, and others are attributes.
    """

    type: str
    inputs: str = "X"
    outputs: str = "Out"
    renamed: str = ""  # old:new


_SAME_NAME = "relu sigmoid tanh gelu exp sqrt rsqrt abs square erf silu mish log assign softmax"
_SAME_NAME += " sin cos floor ceil sign reciprocal elu softplus p_norm flip bitwise_not logical_not"
_SAME_NAME += " tan asin acos atan sinh cosh asinh acosh atanh log2 log10 log1p expm1 round trunc"
_SAME_NAME += " softsign tanh_shrink logsigmoid selu celu thresholded_relu temporal_shift logsumexp"
_SAME_NAME_OF_TWO = """
    equal not_equal less_than less_equal greater_than greater_equal bitwise_and bitwise_or
    bitwise_xor logical_and logical_or logical_xor
"""
_RESIZE = "X OutSize *SizeTensor Scale"
_SLICE = "Input StartsTensor|*StartsTensorList|starts EndsTensor|*EndsTensorList|ends"
_CONV_GRADIENT = "Input Filter Output@GRAD", "Input@GRAD Filter@GRAD"

SPELLINGS = {
    **{name: Spelling(name) for name in _SAME_NAME.split()},
    **{name: Spelling(name, "X Y") for name in _SAME_NAME_OF_TWO.split()},
    **{
        name: Spelling(name)
        for name in ("relu6", "swish", "channel_shuffle", "pixel_shuffle", "log_softmax")
    },
    **{
        f"elementwise_{old}": Spelling(new, "X Y")
        for old, new in {
            "add": "add",
            "sub": "subtract",
            "mul": "multiply",
            "div": "divide",
            "max": "maximum",
            "min": "minimum",
            "pow": "elementwise_pow",
            "mod": "remainder",
            "floordiv": "floor_divide",
        }.items()
    },
    **{
        f"reduce_{name}": Spelling(name, "X dim", renamed="keep_dim:keepdim")
        for name in ("mean", "sum", "max", "min", "all", "any", "prod", "amax", "amin")
    },
    **{
        f"{kind}conv2d{suffix}": Spelling(f"{kind}conv2d{suffix}", *slots)
        for kind in ("", "depthwise_")
        for suffix, slots in {
            "": ("Input Filter", "Output"),
            "_grad": _CONV_GRADIENT,
            "_transpose": ("Input Filter output_size", "Output"),
        }.items()
    },
    "paddle_ext_depthwise_conv2d": Spelling("paddle_ext_depthwise_conv2d", "X Weight"),
    "paddle_ext_depthwise_conv2d_bias": Spelling(
        "paddle_ext_depthwise_conv2d_bias", "X Weight Bias"
    ),
    **{
        f"{kind}_interp_v2": Spelling(f"{kind}_interp", _RESIZE, renamed="data_layout:data_format")
        for kind in ("nearest", "linear", "bilinear", "trilinear")
    },
    **{f"{name}_v2": Spelling(name) for name in ("isnan", "isinf", "isfinite")},
    **{name: Spelling(name, "Input Filter", "Output") for name in ("conv3d", "conv3d_transpose")},
    "pool3d": Spelling("pool3d", "X ksize"),
    "max_pool3d_with_index": Spelling("pool3d", "X ksize"),
    "argsort": Spelling("argsort", "X", "Out Indices"),
    "atan2": Spelling("atan2", "X1 X2"),
    "broadcast_tensors": Spelling("broadcast_tensors", "*X", "*Out"),
    "hard_shrink": Spelling("hardshrink"),
    "softshrink": Spelling("softshrink", renamed="lambda:threshold"),
    "masked_select": Spelling("masked_select", "X Mask", "Y"),
    "where_index": Spelling("nonzero", "Condition"),
    "set_value": Spelling(
        "set_value",
        "Input *StartsTensorList|starts *EndsTensorList|ends *StepsTensorList|steps ValueTensor",
    ),
    "viterbi_decode": Spelling("viterbi_decode", "Input Transition Length", "Scores Path"),
    "increment": Spelling("increment", renamed="step:value"),
    "read_from_array": Spelling("array_read", "X I"),
    "lod_array_length": Spelling("array_length"),
    "tensor_array_to_tensor": Spelling("array_to_tensor", outputs="Out OutIndex"),
    "multiclass_nms3": Spelling("multiclass_nms3", "BBoxes Scores RoisNum", "Out Index NmsRoisNum"),
    "roi_align": Spelling("roi_align", "X ROIs RoisNum"),
    "yolo_box": Spelling("yolo_box", "X ImgSize", "Boxes Scores"),
    "generate_proposals_v2": Spelling(
        "generate_proposals",
        "Scores BboxDeltas ImShape Anchors Variances",
        "RpnRois RpnRoiProbs RpnRoisNum",
        "pre_nms_topN:pre_nms_top_n post_nms_topN:post_nms_top_n",
    ),
    "distribute_fpn_proposals": Spelling(
        "distribute_fpn_proposals",
        "FpnRois RoisNum",
        "*MultiFpnRois *MultiLevelRoIsNum RestoreIndex",
    ),
    "batch_norm": Spelling(
        "batch_norm", "X Mean Variance Scale Bias", "Y", "data_layout:data_format"
    ),
    "bmm": Spelling("bmm", "X Y"),
    "brelu": Spelling("hardtanh"),
    "cast": Spelling("cast"),
    "clip": Spelling("clip", "X Min|min Max|max"),
    "concat": Spelling("concat", "*X AxisTensor|axis"),
    "dropout": Spelling("dropout", "X Seed dropout_prob", renamed="dropout_implementation:mode"),
    "expand_v2": Spelling("expand", "X Shape|*expand_shapes_tensor|shape"),
    "fill_constant": Spelling(
        "full_with_tensor", "ValueTensor|value ShapeTensor|*ShapeTensorList|shape"
    ),
    "fill_constant_batch_size_like": Spelling("full_batch_size_like", "Input"),
    "flatten_contiguous_range": Spelling("flatten"),
    "hard_sigmoid": Spelling("hardsigmoid"),
    "hard_swish": Spelling("hardswish"),
    "index_select": Spelling("index_select", "X Index dim"),
    "layer_norm": Spelling("layer_norm", "X Scale Bias", "Y"),
    "leaky_relu": Spelling("leaky_relu", renamed="alpha:negative_slope"),
    "matmul": Spelling("matmul", "X Y", renamed="transpose_X:transpose_x transpose_Y:transpose_y"),
    "matmul_v2": Spelling("matmul", "X Y", renamed="trans_x:transpose_x trans_y:transpose_y"),
    "max_pool2d_with_index": Spelling("pool2d", "X ksize"),
    "pad3d": Spelling("pad3d", "X Paddings|paddings", renamed="value:pad_value"),
    "pool2d": Spelling("pool2d", "X ksize"),
    "pow": Spelling("elementwise_pow", "X FactorTensor|factor"),
    "prelu": Spelling("prelu", "X Alpha"),
    "reshape2": Spelling("reshape", "X *ShapeTensor|Shape|shape"),
    "roll": Spelling("roll", "X ShiftsTensor|shifts"),
    "scale": Spelling("scale", "X ScaleTensor|scale"),
    "shape": Spelling("shape", "Input"),
    "slice": Spelling("slice", _SLICE),
    "split": Spelling("split", "X *SectionsTensorList|sections AxisTensor|axis", "*Out"),
    "squeeze2": Spelling("squeeze", "X axes"),
    "stack": Spelling("stack", "*X", "Y"),
    "strided_slice": Spelling(
        "strided_slice", f"{_SLICE} StridesTensor|*StridesTensorList|strides"
    ),
    "sum": Spelling("add_n", "*X"),
    "transpose2": Spelling("transpose", renamed="axis:perm"),
    "arg_max": Spelling("argmax", "X axis"),
    "arg_min": Spelling("argmin", "X axis"),
    "assign_value": Spelling("assign_value", ""),
    "cumsum": Spelling("cumsum", "X axis"),
    "einsum": Spelling("einsum", "*Operands"),
    "expand_as_v2": Spelling("expand_as", "X Y"),
    "fill_any_like": Spelling("full_like", "X value"),
    "gather": Spelling("gather", "X Index Axis|axis"),
    "gather_nd": Spelling("gather_nd", "X Index"),
    "grid_sampler": Spelling("grid_sample", "X Grid", "Output"),
    "group_norm": Spelling("group_norm", "X Scale Bias", "Y", "data_layout:data_format"),
    "index_put": Spelling("index_put", "x *indices value", "out"),
    "index_sample": Spelling("index_sample", "X Index"),
    "instance_norm": Spelling("instance_norm", "X Scale Bias", "Y"),
    "linspace": Spelling("linspace", "Start Stop Num"),
    "lookup_table_v2": Spelling("embedding", "Ids W"),
    "meshgrid": Spelling("meshgrid", "*X", "*Out"),
    "one_hot_v2": Spelling("one_hot", "X depth_tensor|depth"),
    "range": Spelling("arange", "Start End Step"),
    "rnn": Spelling("rnn", "Input *PreState *WeightList SequenceLength", "Out DropoutState *State"),
    "share_data": Spelling("assign"),
    "size": Spelling("numel", "Input"),
    "take_along_axis": Spelling("take_along_axis", "Input Index", "Result", "Axis:axis"),
    "tile": Spelling("tile", "X RepeatTimes|*repeat_times_tensor|repeat_times"),
    "top_k_v2": Spelling("topk", "X K|k", "Out Indices"),
    "tril_triu": Spelling("tril"),
    "where": Spelling("where", "Condition X Y"),
    **{
        name: Spelling(name, "X Scale ZeroPoint", "Y")
        for name in ("quantize_linear", "dequantize_linear")
    },
    **{
        f"fake_{name}_abs_max": Spelling(f"fake_{name}_abs_max", inputs)
        for name, inputs in {
            "quantize_range": "X InScale Iter",
            "quantize_moving_average": "X InScale InAccum InState",
            "quantize_dequantize_moving_average": "X InScale InAccum InState",
            "quantize_dequantize": "X",
            "channel_wise_quantize_dequantize": "X",
        }.items()
    },
    "fake_dequantize_max_abs": Spelling("fake_dequantize_max_abs", "X Scale"),
    "fake_channel_wise_dequantize_max_abs": Spelling(
        "fake_channel_wise_dequantize_max_abs", "X *Scales"
    ),
    "moving_average_abs_max_scale": Spelling("moving_average_abs_max_scale", "X InAccum InState"),
    "unsqueeze2": Spelling("unsqueeze", "X AxesTensor|*AxesTensorList|axes"),
}

# These choose a library or describe a pass, and leave the op's meaning alone. So do those that
# start with "op_" or "Scale_", or end in "_threshold". The dtypes repeat those of the variables.
_INERT = """
    use_mkldnn use_onednn use_cudnn use_quantizer use_addto with_quant_attr mkldnn_data_type
    onednn_data_type force_fp32_output workspace_size_MB exhaustive_search x_data_format
    y_data_format fuse_alpha fuse_beta fuse_brelu_threshold force_cpu place_type in_dtype out_dtype
    quantization_type activation_bits weight_bits skip_quant
"""
INERT_ATTRIBUTES = frozenset(_INERT.split())
