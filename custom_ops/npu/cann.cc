#include "npu/cann.h"

#include <dlfcn.h>

#include "core/error.h"

namespace paddle_ext::npu {
namespace {

struct Library {
  const char* name;
  void* handle;

  template <class Function>
  void find(Function*& function, const std::string& symbol) const {
    function = handle ? reinterpret_cast<Function*>(dlsym(handle, symbol.c_str())) : nullptr;
  }

  template <class Function>
  void need(Function*& function, const char* symbol) const {
    find(function, symbol);
    if (!function)
      throw std::runtime_error(message("CANN's ", name, " has no ", symbol, "; upgrade CANN"));
  }

  template <class Prepare>
  void find(Operator<Prepare>& op, const char* symbol) const {
    op.name = symbol;
    find(op.prepare, message(symbol, "GetWorkspaceSize"));
    find(op.launch, symbol);
  }
};

// CANN's two layouts must not be mixed, so a library that the process already holds comes first.
Library open_one_of(const std::vector<const char*>& names) {
  std::string reasons;
  for (const int only_if_loaded : {RTLD_NOLOAD, 0}) {
    for (const char* name : names) {
      if (void* handle = dlopen(name, RTLD_LAZY | only_if_loaded)) return {name, handle};
      if (!only_if_loaded) reasons += message(dlerror(), "; ");
    }
  }
  throw std::runtime_error(
      message("cannot open CANN: ", reasons,
              "source the toolkit's set_env.sh, usually "
              "/usr/local/Ascend/ascend-toolkit/set_env.sh, before starting Python"));
}

Cann open_cann() {
  Cann api{};
  const Library base = open_one_of({"libnnopbase.so"});
  base.need(api.create_tensor, "aclCreateTensor");
  base.need(api.create_int_array, "aclCreateIntArray");
  base.need(api.create_bool_array, "aclCreateBoolArray");
  base.need(api.destroy_tensor, "aclDestroyTensor");
  base.need(api.destroy_int_array, "aclDestroyIntArray");
  base.need(api.destroy_bool_array, "aclDestroyBoolArray");
  base.find(api.destroy_executor, "aclDestroyAclOpExecutor");

  const Library runtime = open_one_of({"libascendcl.so", "libacl_rt.so"});
  runtime.need(api.recent_error, "aclGetRecentErrMsg");
  runtime.need(api.chip_name, "aclrtGetSocName");

  const Library operators = open_one_of({"libopapi.so", "libopapi_nn.so"});
  operators.find(api.depthwise, "aclnnConvDepthwise2d");
  operators.find(api.convolution_backward, "aclnnConvolutionBackward");
  // The split layout keeps vision operators in a package of their own, which may not be installed.
  const bool is_split = operators.name != std::string("libopapi.so");
  const Library vision =
      is_split ? Library{"libopapi_cv.so", dlopen("libopapi_cv.so", RTLD_LAZY)} : operators;
  vision.find(api.iou, "aclnnIou");
  return api;
}

}  // namespace

const Cann& cann() {
  static const Cann api = open_cann();
  return api;
}

}  // namespace paddle_ext::npu
