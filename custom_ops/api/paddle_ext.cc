#include "api/paddle_ext.h"

#include <chrono>
#include <system_error>

#include "cpu/threads.h"
#include "network/model_file.h"
#include "network/session.h"

using namespace paddle_ext;

namespace {

static_assert(PEXT_MAX_RANK == network::kMostAxes && PEXT_BOOL == int(network::Type::kBool));

thread_local char last_error[1024];  // not a string, since the error may be a lack of memory
thread_local int last_error_code;

// Returns body(), or after an exception a zero of the same type.
template <class Body>
auto guarded(const char* function, const Body& body) -> decltype(body()) {
  const auto fail = [&](int code, const char* cause) {
    last_error_code = code;
    std::snprintf(last_error, sizeof last_error, "%s: %s.", function, cause);
  };
  try {
    return body();
  } catch (const std::bad_alloc&) {
    fail(ENOMEM, "out of memory");
  } catch (const TooLarge& error) {
    fail(ENOMEM, error.what());
  } catch (const cpu::Interrupted& error) {
    fail(ECANCELED, error.what());
  } catch (const std::system_error& error) {
    fail(error.code().value(), error.what());
  } catch (const std::exception& error) {
    fail(EINVAL, error.what());
  }
  return {};
}

int checked_threads(int threads) {
  require(threads >= 1 && threads <= cpu::kMostThreads, "threads must be from 1 to ",
          cpu::kMostThreads, ", got ", threads);
  return threads;
}

pext_options merged(pext_options options, const pext_options* overrides) {
  if (overrides && overrides->is_cancelled) {
    const int threads = std::exchange(options, *overrides).threads;
    options.threads = threads;
  }
  if (overrides && overrides->threads != 0) options.threads = checked_threads(overrides->threads);
  return options;
}

// While it lives, this thread's kernels run under some options.
class Call {
 public:
  explicit Call(const pext_options& options, const char* instruction_set = nullptr)
      : options_(options), scope_(context(instruction_set)) {}

 private:
  using Clock = std::chrono::steady_clock;

  cpu::Context context(const char* instruction_set) {
    cpu::Context context = cpu::default_context();
    context.threads = options_.threads;
    if (instruction_set) context.instruction_set = &cpu::best_instruction_set(instruction_set);
    context.cancellation = {options_.is_cancelled ? is_cancelled : nullptr, this};
    return context;
  }

  static bool is_cancelled(void* self) {
    Call& call = *static_cast<Call*>(self);
    const std::chrono::duration<double> waited = Clock::now() - call.last_asked_;
    if (waited.count() < call.options_.least_seconds_between_asking) return false;
    const bool is_cancelled = call.options_.is_cancelled(call.options_.is_cancelled_argument);
    call.last_asked_ = Clock::now();
    return is_cancelled;
  }

  pext_options options_;
  Clock::time_point last_asked_ = Clock::now();
  cpu::Scope scope_;
};

pext_tensor description(const network::Port& port, const Dims& shape) {
  pext_tensor tensor{port.name.c_str(), pext_type(port.type), int(shape.size()), {}, nullptr};
  std::copy(shape.begin(), shape.end(), tensor.shape);
  return tensor;
}

Dims checked_shape(const pext_tensor& given, const network::Port& port) {
  const std::string input = message("input '", port.name, "'");
  require(given.type == pext_type(port.type), input, " must be ", name_of(port.type));
  require(given.rank >= 0 && given.rank <= PEXT_MAX_RANK, input, " must have ", port.shape.size(),
          " axes, got ", given.rank);
  const Dims shape(given.shape, given.shape + given.rank);
  require(std::equal(shape.begin(), shape.end(), port.shape.begin(), port.shape.end(), could_match),
          input, " must have shape ", port.shape, ", where -1 is any size, got ", shape);
  require(network::count_elements(shape) == 0 || given.data, input, " has no data");
  return shape;
}

}  // namespace

struct pext_session {
  pext_session(network::ModelFile opened, const pext_options& given)
      : options(given),
        file(std::move(opened)),
        session(std::move(file.model), file.constants.as<float>()) {
    for (const network::Port& port : file.inputs) inputs.push_back(description(port, port.shape));
    for (const network::Port& port : file.outputs) outputs.push_back(description(port, port.shape));
  }

  // `open` gives the ModelFile.
  template <class Open>
  static pext_session* opened(const pext_options* given, const Open& open) {
    const pext_options options = merged({cpu::default_context().threads, {}, {}, {}, {}}, given);
    const Call call(options, given ? given->instruction_set : nullptr);
    return new pext_session(open(), options);
  }

  pext_options options;
  network::ModelFile file;
  network::Session session;
  std::vector<pext_tensor> inputs, outputs;
};

int pext_last_error_code() { return last_error_code; }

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

pext_session* pext_open_file(const char* path, const pext_options* options) {
  return guarded("open", [&] {
    require(path, "the path must not be NULL");
    return pext_session::opened(options, [&] { return network::ModelFile::open(path); });
  });
}

pext_session* pext_open_bytes(const void* bytes, size_t size, const pext_options* options) {
  return guarded("open", [&] {
    require(bytes, "the bytes must not be NULL");
    return pext_session::opened(options, [&] { return network::ModelFile::read(bytes, size); });
  });
}

void pext_close(pext_session* session) { delete session; }

const pext_tensor* pext_inputs(const pext_session* session, size_t* count) {
  if (count) *count = session ? session->inputs.size() : 0;
  return session ? session->inputs.data() : nullptr;
}

const pext_tensor* pext_outputs(const pext_session* session, size_t* count) {
  if (count) *count = session ? session->outputs.size() : 0;
  return session ? session->outputs.data() : nullptr;
}

bool pext_run(pext_session* session, const pext_tensor* inputs, size_t input_count,
              pext_tensor* outputs, size_t output_count) {
  return pext_run_with(session, nullptr, inputs, input_count, outputs, output_count);
}

bool pext_run_with(pext_session* session, const pext_options* options, const pext_tensor* inputs,
                   size_t input_count, pext_tensor* outputs, size_t output_count) {
  return guarded("run", [&] {
    require(session && (inputs || input_count == 0) && outputs,
            "the session and the tensors must not be NULL");
    require(input_count == session->inputs.size() && output_count == session->outputs.size(),
            "the model has ", session->inputs.size(), " inputs and ", session->outputs.size(),
            " outputs, got ", input_count, " and ", output_count);
    std::vector<Dims> shapes;
    std::vector<const void*> sources;
    for (size_t i = 0; i < input_count; ++i) {
      shapes.push_back(checked_shape(inputs[i], session->file.inputs[i]));
      sources.push_back(inputs[i].data);
    }
    const Call call(merged(session->options, options));
    std::vector<std::pair<Dims, cpu::Bytes>> results;
    session->session.run(shapes, sources.data(), [&](network::Type type, const Dims& dims) {
      const int64_t bytes = network::count_elements(dims) * bytes_of(type);
      return results.emplace_back(dims, cpu::Bytes(bytes)).second.as<void>();
    });
    for (size_t i = 0; i < output_count; ++i) {
      outputs[i] = description(session->file.outputs[i], results[i].first);
      outputs[i].data = results[i].second.release();
    }
    return true;
  });
}

void pext_release_scratch(pext_session* session) {
  if (session) session->session.release_scratch();
}

void pext_free(void* data) { std::free(data); }
