// The plugin's only kernels. Like the real plugin's depthwise convolution, they exist for float32
// and float16, call aclnn, and ignore its status: where CANN refuses, the output stays unwritten.
#include <dlfcn.h>

#include <memory>

#include "cann.h"
#include "paddle/phi/backends/custom/custom_context.h"
#include "paddle/phi/core/kernel_registry.h"

namespace {

using Ints = std::vector<int>;
using phi::DenseTensor;

std::unique_ptr<aclTensor> describe(const DenseTensor& x) {
  const Sizes dims = phi::vectorize(x.dims());
  Sizes strides(dims.size(), 1);
  for (size_t axis = dims.size() - 1; axis > 0; --axis)
    strides[axis - 1] = strides[axis] * dims[axis];
  auto tensor = std::make_unique<aclTensor>();
  static_cast<Array&>(*tensor) = {dims,
                                  strides,
                                  dims,
                                  x.dtype() == phi::DataType::FLOAT32 ? kFloat : kHalf,
                                  dims.size() == 4 ? kNchw : kNd,
                                  0,
                                  static_cast<char*>(const_cast<void*>(x.data()))};
  return tensor;
}

std::unique_ptr<aclIntArray> describe(const Ints& values) {
  return std::unique_ptr<aclIntArray>(new aclIntArray{{}, {values.begin(), values.end()}});
}

// Runs an operator from whichever CANN the process holds, and drops both statuses.
template <class... Arguments>
void run(const phi::CustomContext& context, const std::string& name, Arguments... arguments) {
  sim::count("Paddle's convolutions");
  void* library = dlopen("libopapi.so", RTLD_LAZY | RTLD_NOLOAD);
  if (!library) return;
  const auto prepare = reinterpret_cast<int (*)(Arguments..., uint64_t*, aclOpExecutor**)>(
      dlsym(library, (name + "GetWorkspaceSize").c_str()));
  const auto launch = reinterpret_cast<int (*)(void*, uint64_t, aclOpExecutor*, void*)>(
      dlsym(library, name.c_str()));
  uint64_t bytes = 0;
  aclOpExecutor* executor = nullptr;
  if (prepare(arguments..., &bytes, &executor) != 0) return;
  void* workspace = bytes ? sim::allocate(sim::current_device(), bytes) : nullptr;
  launch(workspace, bytes, executor, context.stream());
  sim::release(workspace);
}

template <class T, class Context>
void forward(const Context& context, const DenseTensor& x, const DenseTensor& weight,
             const Ints& strides, const Ints& paddings, const std::string&, int,
             const Ints& dilations, const std::string&, DenseTensor* y) {
  context.Alloc(y, x.dtype());
  const Ints kernel_size{int(weight.dims()[2]), int(weight.dims()[3])};
  run(context, "aclnnConvDepthwise2d", describe(x).get(), describe(weight).get(),
      describe(kernel_size).get(), static_cast<aclTensor*>(nullptr), describe(strides).get(),
      describe(paddings).get(), describe(dilations).get(), describe(*y).get(), int8_t{0});
}

// No test needs its values, so this always does what the real one does when CANN refuses.
template <class T, class Context>
void backward(const Context& context, const DenseTensor& x, const DenseTensor&, const DenseTensor&,
              const Ints&, const Ints&, const std::string&, int, const Ints&, const std::string&,
              DenseTensor* dx, DenseTensor* dweight) {
  sim::count("Paddle's convolutions");
  for (DenseTensor* gradient : {dx, dweight}) {
    if (gradient) context.Alloc(gradient, x.dtype());
  }
}

}  // namespace

PD_REGISTER_PLUGIN_KERNEL(depthwise_conv2d, npu, ALL_LAYOUT, forward, float, phi::dtype::float16) {}
PD_REGISTER_PLUGIN_KERNEL(depthwise_conv2d_grad, npu, ALL_LAYOUT, backward, float,
                          phi::dtype::float16) {}
