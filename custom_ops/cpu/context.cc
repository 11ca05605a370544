#include "cpu/context.h"

#include <cstdlib>
#include <utility>

#include "core/fork_safe_mutex.h"

namespace paddle_ext::cpu {
namespace {

thread_local const Scope* innermost = nullptr;

Context defaults{};

}  // namespace

void change_default_context(Callback<void(Context&)> change) {
  const std::lock_guard lock(fork_safe_mutex<Context>());
  if (!defaults.instruction_set) {
    constexpr char kVariable[] = "PADDLE_EXT_CPU_ISA";
    defaults.instruction_set = &best_instruction_set(std::getenv(kVariable), kVariable);
  }
  change(defaults);
}

Context default_context() {
  Context copy;
  change_default_context([&](const Context& present) { copy = present; });
  return copy;
}

Scope::Scope(const Context& context, ScratchStack* stacks)
    : context_(context), stacks_(stacks), outer_(std::exchange(innermost, this)) {}

Scope::~Scope() { innermost = outer_; }

Context context() { return innermost ? innermost->context_ : default_context(); }

ScratchStack* lent_stacks() { return innermost ? innermost->stacks_ : nullptr; }

}  // namespace paddle_ext::cpu
