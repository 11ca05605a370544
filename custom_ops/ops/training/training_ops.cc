// Declares the ops that accelerate trains with. They share one source file, because each that reads
// Paddle's headers adds seconds to the first import.
#include "cpu/training/dropout.h"
#include "cpu/training/optimizers.h"
#include "ops/conv/dense.h"
#include "ops/norm/activation.h"
#include "ops/norm/batch_norm.h"
#include "ops/training/region.h"
#include "ops/training/single.h"
#include "ops/training/views.h"
#include "paddle/phi/core/generator.h"

namespace paddle_ext::ops {
namespace {

[[maybe_unused]] const bool kDeclared = [] {
  dense_conv::declare();
  activation::declare();
  batch_norm::declare();
  single::declare();
  view::declare();
  cpu::random_engine = [] { return phi::DefaultCPUGenerator()->GetCPUEngine(); };
  return true;
}();

}  // namespace

extern "C" {

// Returns the graph's number, or -1 with the reason in shape_error.
int paddle_ext_define_graph(const char* text, const float* constants, int64_t count) try {
  return define_graph(text, constants, count);
} catch (const BadArgument& error) {
  shape_error = error.what();
  return -1;
}

void paddle_ext_declare_region(int inputs, int outputs) { region::declare(inputs, outputs); }

// Returns false, with nothing changed, if memory ran out.
bool paddle_ext_update_parameters(const cpu::ParameterUpdate* updates, int64_t count,
                                  const cpu::GradientClip* clip) try {
  const cpu::Scope scope(cpu::default_context());
  make_room_for(cpu::thread_count());
  cpu::update_parameters(updates, count, *clip);
  return true;
} catch (const std::bad_alloc&) {
  return false;
}
}

}  // namespace paddle_ext::ops
