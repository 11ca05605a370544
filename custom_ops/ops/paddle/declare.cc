#include "ops/paddle/declare.h"

#include <utility>

// Paddle exports the symbols below, but ships no header that we can use for them.
namespace paddle_flags {
extern bool FLAGS_check_nan_inf;
}
namespace egr {
void CheckTensorHasNanOrInf(const std::string& op, const std::vector<paddle::Tensor>&);
}

namespace paddle_ext::ops {

// paddle::framework::RegisterOperatorWithMetaInfoMap, before and after it gained a result.
[[gnu::weak]] void register_ops(const paddle::OpMetaInfoMap&, void* library) asm(
    "_ZN6paddle9framework31RegisterOperatorWithMetaInfoMapERKNS_13OpMetaInfoMapEPv");
[[gnu::weak]] std::unordered_map<std::string, std::vector<paddle::OpMetaInfo>>
register_ops_returning_new(const paddle::OpMetaInfoMap&, void* library) asm(
    "_ZN6paddle9framework31RegisterOperatorWithMetaInfoMapB5cxx11ERKNS_13OpMetaInfoMapEPv");

// glog's FLAGS_minloglevel.
[[gnu::weak]] extern int least_logged_severity asm("_ZN3fLI17FLAGS_minloglevelE");

// Absent from builds without oneDNN, which never make such a tensor.
[[gnu::weak]] void* onednn_state() asm("_ZN3phi25OneDNNContextThreadLocals5fetchEv");
[[gnu::weak]] phi::DataLayout layout_of_model(void* state) asm(
    "_ZN3phi25OneDNNContextThreadLocals4Body26get_cur_paddle_data_layoutEv");
[[gnu::weak]] void
leave_onednn(phi::DataLayout from, phi::DataLayout to, const phi::DenseTensor&, phi::DenseTensor*, phi::Place, bool always_copy) asm(
    "_ZN3phi5funcs25TransDataLayoutFromOneDNNEN6common10DataLayoutES2_RKNS_11DenseTensorEPS3_NS"
    "_5PlaceEb");

namespace {

// The predictor hands over the output of a oneDNN op as it lies, with dims that look plain. Older
// Paddles hand a second derivative's kernel views.
Tensor in_plain_layout(const Tensor& x) {
  if (!x.initialized() || !x.is_dense_tensor()) return x;
  if (!dense(x).meta().is_contiguous()) return api::scale(x, 1, 0, true);
  if (x.layout() != phi::DataLayout::ONEDNN) return x;
  const Tensor plain = empty_tensor(x.shape(), x.dtype(), x.place());
  leave_onednn(x.layout(), layout_of_model(onednn_state()), dense(x), &dense(plain), x.place(),
               false);
  dense(plain).ResetLoD(dense(x).lod());
  return plain;
}

// Paddle calls a grad kernel even then, and leaves out the tensors that it has freed.
void refuse_freed_graph(const paddle::CustomOpKernelContext& context) {
  const auto& slots = context.InputRange();
  if (std::any_of(slots.begin(), slots.end(),
                  [](auto slot) { return slot.first == slot.second; })) {
    throw std::runtime_error(
        "an earlier backward pass has freed this graph; give that one retain_graph=True");
  }
}

}  // namespace

std::map<std::string, Schema>& schemas() {
  static std::map<std::string, Schema> table;
  return table;
}

bool is_registered(const std::string& type) {
  return paddle::OpMetaInfoMap::Instance().GetMap().count(type) > 0;
}

// This does the work of PD_BUILD_OP(name). Paddle's setup() searches the sources for those words,
// and writes Python functions for the ops only if it finds them, so this comment must keep them.
paddle::OpMetaInfoBuilder register_with_paddle(const Schema& schema, size_t order, Names inputs,
                                               Names outputs) {
  constexpr const char* kTypeNames[] = {"bool", "int", "float", "std::string", "std::vector<int>"};
  Names attributes = schema.attributes;
  for (size_t i = 0; i < attributes.size(); ++i) {
    attributes[i] += std::string(": ") + kTypeNames[int(schema.attribute_types[i])];
  }
  paddle::OpMetaInfoBuilder builder(std::string(schema.type), order);
  return builder.Inputs(std::move(inputs)).Outputs(std::move(outputs)).Attrs(std::move(attributes));
}

void register_for_graphs_only() {
  const paddle::OpMetaInfoMap& ops = paddle::OpMetaInfoMap::Instance();
  if (register_ops_returning_new) register_ops_returning_new(ops, nullptr);
  if (register_ops) {  // this one warns about each op that it has seen before
    constexpr int kErrors = 2;
    int unused = 0, &severity = &least_logged_severity ? least_logged_severity : unused;
    const int usual = std::exchange(severity, kErrors);
    register_ops(ops, nullptr);
    severity = usual;
  }
}

Names numbered(const char* prefix, int count) {
  Names names;
  for (int i = 0; i < count; ++i) names.push_back(prefix + std::to_string(i));
  return names;
}

Names gradients_of(Names names) {
  for (std::string& name : names) name = paddle::Grad(name);
  return names;
}

void rethrow_for_paddle(const char* op) {
  try {
    throw;
  } catch (const BadArgument& error) {
    PADDLE_THROW(phi::errors::InvalidArgument("%s: %s.", op, error.what()));
  } catch (const TooLarge& error) {
    PADDLE_THROW(phi::errors::ResourceExhausted("%s: %s.", op, error.what()));
  } catch (const std::bad_alloc&) {
    PADDLE_THROW(phi::errors::ResourceExhausted("%s: out of memory.", op));
  } catch (const std::runtime_error& error) {
    PADDLE_THROW(phi::errors::PreconditionNotMet("%s: %s.", op, error.what()));
  } catch (const std::logic_error& error) {
    PADDLE_THROW(phi::errors::Fatal("%s: %s.", op, error.what()));
  }
}

bool checks_for_nan() { return paddle_flags::FLAGS_check_nan_inf; }

Tensors checked_for_nan(const char* op, Tensors results) {
  if (checks_for_nan()) egr::CheckTensorHasNanOrInf(op, results);
  return results;
}

void run_kernel(const char* op, paddle::CustomOpKernelContext* context,
                Tensors (*run)(const Tensors&, const Values&)) {
  Tensors inputs;
  try {
    refuse_freed_graph(*context);
    for (const Tensor& x : *context->AllMutableInput()) inputs.push_back(in_plain_layout(x));
  } catch (const std::exception&) {
    rethrow_for_paddle(op);
  }
  const std::vector<Tensor*>& outputs = *context->AllMutablePlainOutput();
  // A predictor still holds the last call's results. Freed first, their memory is used again.
  for (const Tensor* old : outputs) {
    if (old->defined() && old->is_dense_tensor()) memory_of(*old).reset();
  }
  const Tensors results = run(inputs, context->Attrs());
  if (results.size() != outputs.size()) {
    PADDLE_THROW(phi::errors::InvalidArgument("%s: the op has %d outputs, but %d were computed.",
                                              op, outputs.size(), results.size()));
  }
  for (size_t i = 0; i < outputs.size(); ++i) paddle::AssignTensorImpl(results[i], outputs[i]);
}

}  // namespace paddle_ext::ops
