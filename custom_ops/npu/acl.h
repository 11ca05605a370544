// The part of CANN's C interface that we call. Its licence forbids shipping its headers.
#pragma once

#include <cstdint>

namespace paddle_ext::npu::acl {

struct Tensor;
struct IntArray;
struct BoolArray;
struct Executor;
using Stream = void*;
using Status = int32_t;

constexpr Status kSuccess = 0, kRuntimeError = 361001, kKernelNotFound = 561003,
                 kUnsupportedShape = 561103, kOppPathUnset = 561107;

enum class DataType : int32_t { kFloat32 = 0, kFloat16 = 1, kBfloat16 = 27 };
enum class Format : int32_t { kNchw = 0, kNd = 2 };
enum class CubeMath : int8_t { kKeepDtype, kAllowDownPrecision, kUseFp16, kUseHf32 };

using CreateTensor = Tensor*(const int64_t* view_dims, uint64_t view_rank, DataType,
                             const int64_t* strides, int64_t offset, Format,
                             const int64_t* storage_dims, uint64_t storage_rank, void* data);
using CreateIntArray = IntArray*(const int64_t*, uint64_t);
using CreateBoolArray = BoolArray*(const bool*, uint64_t);
template <class Handle>
using Destroy = Status(Handle*);
using GetText = const char*();

// Phase one of each operator, whose symbol ends in GetWorkspaceSize.
using ConvDepthwise2d = Status(const Tensor* self, const Tensor* weight,
                               const IntArray* kernel_size, const Tensor* bias,
                               const IntArray* stride, const IntArray* padding,
                               const IntArray* dilation, Tensor* out, CubeMath,
                               uint64_t* workspace_size, Executor**);
using ConvolutionBackward = Status(const Tensor* grad_output, const Tensor* input,
                                   const Tensor* weight, const IntArray* bias_sizes,
                                   const IntArray* stride, const IntArray* padding,
                                   const IntArray* dilation, bool transposed,
                                   const IntArray* output_padding, int groups,
                                   const BoolArray* output_mask, CubeMath, Tensor* grad_input,
                                   Tensor* grad_weight, Tensor* grad_bias, uint64_t* workspace_size,
                                   Executor**);
using Iou = Status(const Tensor* boxes, const Tensor* gt_boxes, const char* mode, float eps,
                   bool aligned, Tensor* overlap, uint64_t* workspace_size, Executor**);

// Phase two of every operator. It frees the executor, even when it fails.
using Launch = Status(void* workspace, uint64_t workspace_size, Executor*, Stream);

}  // namespace paddle_ext::npu::acl
