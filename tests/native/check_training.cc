// Runs the training graphs named on the command line, forward and backward, under every instruction
// set. Each runs once as planned, and once with every buffer in an allocation of its own, where a
// sanitizer sees the overruns that an arena hides. The two must agree to the bit, on different
// numbers of threads, and so must a second backward pass.
#include <cmath>
#include <cstdio>

#include "contexts.h"
#include "cpu/threads.h"
#include "cpu/training/dropout.h"
#include "files.h"
#include "network/plans.h"
#include "network/text.h"

namespace {

using namespace paddle_ext;
using network::Buffer;
using Tensors = std::vector<std::vector<float>>;

// Vectors are positive, since some are variances.
std::vector<float> made_up(const Dims& dims, int seed) {
  std::vector<float> numbers(network::count_elements(dims));
  for (size_t i = 0; i < numbers.size(); ++i)
    numbers[i] = (dims.size() == 1) + 0.4f * std::sin(seed + 0.7f * i + 1e-3f * i * i);
  return numbers;
}

// Returns the outputs, and then the gradients. Memory starts as NaN, so that a step which reads
// what none has written spoils them.
Tensors run(const network::Plan& plan, const std::vector<float>& constants, bool keeps_apart,
            int backward_passes) {
  Tensors given, results, own(plan.buffers.size());
  std::vector<const void*> inputs;
  std::vector<void*> outputs;
  for (const Dims& dims : plan.inputs)
    inputs.push_back(given.emplace_back(made_up(dims, inputs.size())).data());
  for (int64_t i = 0; i < plan.first_gradient; ++i)
    inputs.push_back(given.emplace_back(made_up(plan.outputs[i].dims, i)).data());
  for (const auto& output : plan.outputs)
    outputs.push_back(results.emplace_back(network::count_elements(output.dims), NAN).data());
  std::vector<float> saved(plan.saved_bytes / 4, NAN);

  const auto run_pass = [&](Range steps) {
    std::vector<float> arena(plan.arena_bytes / 4, NAN);
    network::Buffers starts;
    plan.locate({inputs.data(), outputs.data(), constants.data(),
                 reinterpret_cast<char*>(arena.data()), reinterpret_cast<char*>(saved.data())},
                starts);
    for (size_t i = 0; i < own.size() && keeps_apart; ++i) {
      const Buffer& buffer = plan.buffers[i];
      if (buffer.home != Buffer::kArena && buffer.home != Buffer::kSaved) continue;
      if (buffer.home == Buffer::kArena || own[i].empty())
        own[i].assign(ceil_div(buffer.bytes, 4), NAN);
      starts[i] = own[i].data();
    }
    plan.run(steps, starts);
  };
  run_pass({0, plan.turn});
  // The caller owns the outputs, so the backward pass must do without them.
  std::fill_n(outputs.begin(), plan.first_gradient, nullptr);
  while (backward_passes-- > 0) run_pass({plan.turn, int64_t(plan.steps.size())});
  return results;
}

// A file of shapes holds each one's rank, and then its sizes.
std::vector<Dims> read_shapes(const std::string& path) {
  const Dims numbers = read<int64_t>(path);
  std::vector<Dims> shapes;
  for (auto at = numbers.begin(); at != numbers.end(); at += 1 + *at)
    shapes.emplace_back(at + 1, at + 1 + *at);
  return shapes;
}

}  // namespace

// Arguments: prefixes. Each has the files .graph, .weights (its constants) and .shapes (of its
// inputs).
int main(int count, char** arguments) {
  cpu::random_engine = [] { return std::make_shared<std::mt19937_64>(); };  // the same each time
  for (int index = 1; index < count; ++index) {
    const std::string prefix = arguments[index];
    const auto letters = read<char>(prefix + ".graph");
    const std::string text(letters.begin(), letters.end());
    const auto constants = read<float>(prefix + ".weights");
    const network::Graph graph = network::read_graph(text, true);
    const auto plan = network::Plans().get(graph, read_shapes(prefix + ".shapes"));
    for (const char* isa : {"baseline", "avx2", "avx512"}) {
      const cpu::Scope on_three_threads(context_with(isa, 3));
      const Tensors apart = run(*plan, constants, true, 2);
      const cpu::Scope on_one_thread(context_with(isa));
      if (apart != run(*plan, constants, false, 1)) {  // a NaN differs from itself
        std::printf("%s is wrong under %s\n", prefix.c_str(), cpu::active_set().name);
        return 1;
      }
    }
  }
  std::printf("%d trained\n", count - 1);
}
