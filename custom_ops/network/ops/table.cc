// Every op of the runtime. The families share one source file, which shortens the first build.
#include "network/ops/arithmetic.h"
#include "network/ops/attention.h"
#include "network/ops/boundary.h"
#include "network/ops/control.h"
#include "network/ops/convolutions.h"
#include "network/ops/detection.h"
#include "network/ops/dynamic.h"
#include "network/ops/indexing.h"
#include "network/ops/logic.h"
#include "network/ops/moves.h"
#include "network/ops/norms.h"
#include "network/ops/products.h"
#include "network/ops/recurrent.h"
#include "network/ops/reductions.h"
#include "network/ops/sampling.h"
#include "network/ops/sizes.h"
#include "network/ops/trained.h"

namespace paddle_ext::network {
namespace {

struct Family {
  const Op *begin, *end;

  template <size_t kCount>
  constexpr Family(const Op (&ops)[kCount]) : begin(ops), end(ops + kCount) {}
};

constexpr Family kFamilies[] = {
    boundary::kOps,   sizes::kOps,      convolutions::kOps, products::kOps,
    arithmetic::kOps, reductions::kOps, norms::kOps,        sampling::kOps,
    moves::kOps,      logic::kOps,      indexing::kOps,     recurrent::kOps,
    dynamic::kOps,    control::kOps,    detection::kOps,    attention::kOps,
};

}  // namespace

const Op* find_op(std::string_view name, bool trains) {
  for (const Op& op : trained::kOps) {
    if (trains && name == op.name) return &op;
  }
  for (const Family& family : kFamilies) {
    for (const Op* op = family.begin; op != family.end; ++op) {
      if (name == op->name) return op;
    }
  }
  return nullptr;
}

}  // namespace paddle_ext::network
