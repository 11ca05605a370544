// Fuzzes the parser and the planner with damaged forms of the graphs named on the command line, and
// runs those that survive. Any error but our own, and any report of a sanitizer, is a failure.
// Undamaged graphs must give Paddle's results under every instruction set.
#include <atomic>
#include <cmath>
#include <cstdio>
#include <iterator>
#include <random>

#include "contexts.h"
#include "cpu/threads.h"
#include "files.h"
#include "network/session.h"

namespace {

using namespace paddle_ext;

std::atomic<int64_t> allocations{0};
std::mt19937 random_bits(0);

// Damage may make a loop endless. Each new plan polls too.
constexpr int kMostSteps = 1000, kMostPolls = 40;
int steps = 0, polls = 0;

void count_step(const char*) {
  if (++steps > kMostSteps) throw cpu::Interrupted();
}

size_t below(size_t count) { return random_bits() % count; }

std::string damaged(const std::string& text) {
  static const char* const kWords[] = {
      "0",          "1",           "2",      "3",      "-1",        "7",       "4096",
      "2147483647", "-2147483647", "1e38",   "0.5",    "inf",       "",        ":",
      "\n",         "\xff",        "add",    "concat", "reshape",   "softmax", "mean",
      "expand",     "matmul",      "output", "->",     "int64",     "bool",    "size",
      "axis=1",     "if",          "else",   "end_if", "end_while", "list"};
  std::string result = text;
  for (size_t edits = 1 + below(2); edits > 0; --edits) {
    const size_t begin = result.find_first_of(" \n=,", below(result.size())) + 1;
    const std::string word =
        below(3) ? kWords[below(std::size(kWords))] : std::to_string(below(60));
    result.replace(begin, result.find_first_of(" \n,", begin) - begin, word);
  }
  return below(50) ? result : result.substr(0, below(result.size()));
}

// Of the first stage. Any others are bounded by the sanitizer's limit on allocations.
int64_t work_of(const network::Model& model, const Dims& shape) {
  if (model.program().stages.empty()) return 0;
  const network::Graph& graph = model.program().stages[0].graph;
  if (graph.inputs.size() != 1 || graph.values[graph.inputs[0]].type == network::Type::kSize)
    return INT64_MAX;
  const auto plan = network::Plans().get(graph, {shape});
  double work = plan->arena_bytes;
  for (const auto& step : plan->steps) work += step.multiply_adds + step.bytes;
  for (const auto& output : plan->outputs) work += network::count_elements(output.dims);
  return std::min(work, 1e18);
}

using Outputs = std::vector<std::vector<float>>;

// Every buffer has its exact size, so that a sanitizer sees any stray access.
Outputs run(const std::string& text, const std::vector<float>& weights, const Dims& shape,
            int64_t most_work, bool counts_allocations = false) {
  network::Session session(text, {weights.data(), int64_t(weights.size())});
  const network::Graph& graph = session.model().graph();
  if (graph.inputs.size() != 1 || work_of(session.model(), shape) > most_work) return {};
  const int64_t floats_each = ceil_div(bytes_of(graph.values[graph.inputs[0]].type), 4);
  std::vector<float> x(network::count_elements(shape) * floats_each);
  for (size_t i = 0; i < x.size(); ++i) x[i] = std::sin(float(i));
  Outputs results;
  const std::vector<Dims> shapes{shape};
  const void* const inputs[] = {x.data()};
  session.run(shapes, inputs, [&](network::Type type, const Dims& dims) {
    const int64_t floats = ceil_div(network::count_elements(dims) * bytes_of(type), 4);
    return results.emplace_back(floats, NAN).data();
  });
  if (counts_allocations && session.model().program().main.instructions.size() == 1) {
    const int64_t before = allocations;
    size_t index = 0;
    session.run(shapes, inputs,
                [&](network::Type, const Dims&) { return results[index++].data(); });
    if (allocations != before) throw std::logic_error("a second run allocated memory");
  }
  return results;
}

bool agree(const Outputs& results, const std::vector<float>& expected) {
  float scale = 1e-3;
  for (float value : expected) scale = std::max(scale, std::abs(value));
  const auto is_near = [=](float a, float b) { return std::abs(a - b) <= 1e-4 * scale; };
  return results.size() == 1 && std::equal(results[0].begin(), results[0].end(), expected.begin(),
                                           expected.end(), is_near);
}

// The host misses a request made before it is first asked, so slow work must ask before it starts.
template <class Work>
bool stops_when_interrupted(const Work& work) {
  cpu::Context context = cpu::context();
  context.cancellation = {[](void*) { return true; }};
  const cpu::Scope scope(context);
  try {
    work();
  } catch (const cpu::Interrupted&) {
    return true;
  }
  return false;
}

bool prepares_interruptibly(const std::string& text, network::Weights weights, const Dims& shape) {
  network::Session session(text, weights);
  return stops_when_interrupted([&] { network::Session(text, weights); }) &&
         stops_when_interrupted([&] { work_of(session.model(), shape); });
}

}  // namespace

void* operator new(size_t bytes) { return ++allocations, std::malloc(bytes); }
void* operator new(size_t bytes, const std::nothrow_t&) noexcept { return operator new(bytes); }
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t) noexcept { std::free(memory); }

// Arguments: the damaged forms to try of each graph, then prefixes. Each has the files .graph,
// .weights, .shape (of the input) and .expected (the output, as Paddle computes it).
int main(int count, char** arguments) {
  int survived = 0, refused = 0;
  for (int index = 2; index < count; ++index) {
    const std::string prefix = arguments[index];
    const auto letters = read<char>(prefix + ".graph");
    const std::string text(letters.begin(), letters.end());
    const auto weights = read<float>(prefix + ".weights"),
               expected = read<float>(prefix + ".expected");
    const Dims shape = read<int64_t>(prefix + ".shape");
    if (!prepares_interruptibly(text, {weights.data(), int64_t(weights.size())}, shape)) {
      std::printf("%s would miss Ctrl-C while it is packed or planned\n", prefix.c_str());
      return 1;
    }
    for (const char* isa : {"baseline", "avx2", "avx512"}) {
      const cpu::Scope scope(context_with(isa, 1 + below(3)));
      if (!agree(run(text, weights, shape, INT64_MAX, index % 4 == 0), expected)) {
        std::printf("%s is wrong under %s\n", prefix.c_str(), cpu::active_set().name);
        return 1;
      }
    }
    cpu::Context context = context_with("avx2", 1 + below(3));
    context.diagnostics.log_step = count_step;
    context.cancellation = {[](void*) { return ++polls > kMostPolls; }};
    const cpu::Scope scope(context);
    for (int round = std::atoi(arguments[1]); round > 0; --round) {
      const Dims other{int64_t(below(3)), shape[1], int64_t(below(12)), int64_t(below(12))};
      polls = steps = 0;
      try {
        run(below(8) ? damaged(text) : text, weights, other, 1 << 20);
        ++survived;
      } catch (const BadArgument&) {
        ++refused;
      } catch (const TooLarge&) {
        ++refused;
      } catch (const std::bad_alloc&) {
        ++refused;
      } catch (const cpu::Interrupted&) {
        ++refused;
      }
    }
  }
  std::printf("%d survived, %d refused\n", survived, refused);
}
