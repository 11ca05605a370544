#include "api/paddle_ext.h"

#include <deque>

#include "network/op.h"
#include "network/session.h"

using namespace paddle_ext;

namespace {

static_assert(PEXT_MAX_RANK == network::kMostAxes && PEXT_BOOL == int(network::Type::kBool));

thread_local char last_error[1024];  // not a string, since the error may be a lack of memory

// Returns body(), or after an exception a zero of the same type.
template <class Body>
auto guarded(const char* function, const Body& body) -> decltype(body()) {
  try {
    return body();
  } catch (const std::exception& error) {
    const bool lacks_memory = dynamic_cast<const std::bad_alloc*>(&error);
    std::snprintf(last_error, sizeof last_error, "%s: %s.", function,
                  lacks_memory ? "out of memory" : error.what());
    return {};
  }
}

int checked_threads(int threads) {
  require(threads >= 1 && threads <= cpu::kMostThreads, "threads must be from 1 to ",
          cpu::kMostThreads, ", got ", threads);
  return threads;
}

cpu::Context context_of(const pext_options& options) {
  cpu::Context context = cpu::default_context();
  if (options.threads != 0) context.threads = checked_threads(options.threads);
  if (options.instruction_set)
    context.instruction_set = &cpu::best_instruction_set(options.instruction_set);
  context.cancellation = {options.is_cancelled, options.is_cancelled_argument};
  return context;
}

void set_shape(pext_tensor& tensor, const Dims& dims) {
  require(dims.size() <= PEXT_MAX_RANK, "a tensor has more than ", PEXT_MAX_RANK, " axes");
  tensor.rank = dims.size();
  std::copy(dims.begin(), dims.end(), tensor.shape);
}

Dims checked_shape(const pext_tensor& given, const pext_tensor& declared, size_t index) {
  require(given.type == declared.type, "input ", index, " must be ",
          name_of(network::Type(declared.type)));
  require(given.rank == declared.rank, "input ", index, " must have ", declared.rank, " axes, got ",
          given.rank);
  const Dims shape(given.shape, given.shape + given.rank);
  require(network::count_elements(shape) == 0 || given.data, "input ", index, " has no data");
  return shape;
}

}  // namespace

struct pext_session {
  pext_session(const char* text, network::Weights weights)
      : context(cpu::context()), session(text, weights) {
    const network::Graph& graph = session.model().graph();
    const auto description = [&](int index) {
      const network::Value& value = graph.values[index];
      return pext_tensor{names.emplace_back(value.name).c_str(), pext_type(value.type), -1, {}, {}};
    };
    for (const network::Node& node : graph.nodes) {
      if (node.op == network::find_op("input"))
        set_shape(inputs.emplace_back(description(node.results[0])), node.integers("shape"));
      if (node.op == network::find_op("output")) outputs.push_back(description(node.inputs[0]));
    }
  }

  cpu::Context context;
  network::Session session;
  std::deque<std::string> names;
  std::vector<pext_tensor> inputs, outputs;
};

const char* pext_last_error() { return last_error; }

bool pext_set_default_threads(int threads) {
  return guarded("paddle_ext", [&] {
    cpu::change_default_context([&](auto& context) { context.threads = checked_threads(threads); });
    return true;
  });
}

bool pext_cap_default_instruction_set(const char* best) {
  return guarded("paddle_ext", [&] {
    const cpu::InstructionSet& set = cpu::best_instruction_set(best);
    cpu::change_default_context([&](auto& context) { context.instruction_set = &set; });
    return true;
  });
}

const char* pext_default_instruction_set() {
  return guarded("paddle_ext", [] { return cpu::default_context().instruction_set->name; });
}

pext_session* pext_open_graph(const char* text, const float* weights, size_t weight_count,
                              const pext_options* options) {
  return guarded("open", [&] {
    require(text && weights, "the text and the weights must not be NULL");
    const cpu::Scope scope(context_of(options ? *options : pext_options{}));
    return new pext_session(text, {weights, int64_t(weight_count)});
  });
}

void pext_close(pext_session* session) { delete session; }

const pext_tensor* pext_inputs(const pext_session* session, size_t* count) {
  *count = session->inputs.size();
  return session->inputs.data();
}

const pext_tensor* pext_outputs(const pext_session* session, size_t* count) {
  *count = session->outputs.size();
  return session->outputs.data();
}

bool pext_run(pext_session* session, const pext_tensor* inputs, size_t input_count,
              pext_tensor* outputs, size_t output_count) {
  return guarded("run", [&] {
    require(session, "the session must not be NULL");
    require(input_count == session->inputs.size() && output_count == session->outputs.size(),
            "the model has ", session->inputs.size(), " inputs and ", session->outputs.size(),
            " outputs, got ", input_count, " and ", output_count);
    std::vector<Dims> shapes;
    std::vector<const void*> sources;
    for (size_t i = 0; i < input_count; ++i) {
      shapes.push_back(checked_shape(inputs[i], session->inputs[i], i));
      sources.push_back(inputs[i].data);
    }
    const cpu::Scope scope(session->context);
    const auto plan = session->session.plan(shapes);
    std::vector<cpu::Bytes> results;
    std::vector<void*> targets;
    for (const auto& [type, dims] : plan->outputs) {
      results.emplace_back(network::count_elements(dims) * bytes_of(type));
      targets.push_back(results.back().as<void>());
    }
    session->session.run(*plan, sources.data(), targets.data());
    for (size_t i = 0; i < output_count; ++i) {
      outputs[i] = session->outputs[i];
      set_shape(outputs[i], plan->outputs[i].dims);
      outputs[i].data = results[i].release();
    }
    return true;
  });
}

void pext_free(void* data) { std::free(data); }
