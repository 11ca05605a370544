#include "network/plan.h"

#include <chrono>
#include <utility>

#include "core/memory.h"
#include "cpu/threads.h"
#include "network/layout.h"

namespace paddle_ext::network {

Plan make_plan(const Graph& graph) {
  Plan plan;
  for (int input : graph.inputs) plan.inputs.push_back(graph.values[input].dims);
  for (int size : graph.reported_sizes) plan.sizes.push_back(graph.values[size].dims[0]);
  Layout layout(graph, plan);
  const auto is_empty = [&](int value) { return count_elements(graph.values[value].dims) == 0; };
  for (const Node& node : graph.nodes) {
    layout.begin(node);
    if (!node.results.empty() && std::all_of(node.results.begin(), node.results.end(), is_empty)) {
      layout.finish_empty();
    } else {
      layout.finish(node.op->plan({graph, node}, layout));
    }
  }
  plan.saved_bytes = lay_out_saved(plan.buffers, plan.turn);
  plan.arena_bytes = lay_out_arena(plan.buffers);
  require_room({plan.arena_bytes + plan.saved_bytes}, 1, host_memory_bytes(),
               "use a smaller batch");
  return plan;
}

void Plan::locate(const Memory& memory, Buffers& starts) const {
  starts.resize(buffers.size());
  for (size_t i = 0; i < buffers.size(); ++i) {
    const auto [home, place] = std::pair{buffers[i].home, buffers[i].place};
    const void* const start =
        home == Buffer::kInput    ? memory.inputs[place]
        : home == Buffer::kOutput ? memory.outputs[place]
        : home == Buffer::kWeights
            ? memory.weights + place
            : static_cast<const void*>((home == Buffer::kSaved ? memory.saved : memory.arena) +
                                       place);
    starts[i] = const_cast<void*>(start);  // only a norm's running statistics are written
  }
}

static std::string log_line(const Plan::Entry& step, std::chrono::duration<double> time) {
  std::ostringstream line;
  line.precision(15);
  line << step.label << '\t' << step.names << '\t' << step.multiply_adds << '\t' << step.bytes
       << '\t' << time.count() << '\n';
  return line.str();
}

void Plan::run(Range some_steps, const Buffers& starts) const {
  using Clock = std::chrono::steady_clock;
  const auto log_step = cpu::context().diagnostics.log_step;
  for (int64_t i = some_steps.begin; i < some_steps.end; ++i) {
    const Entry& step = steps[i];
    cpu::poll_interrupt(step.multiply_adds + step.bytes);
    const Clock::time_point start = log_step ? Clock::now() : Clock::time_point();
    step.run(starts);
    if (log_step) log_step(log_line(step, Clock::now() - start).c_str());
  }
}

}  // namespace paddle_ext::network
