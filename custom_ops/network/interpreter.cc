#include "network/interpreter.h"

#include "network/op.h"

namespace paddle_ext::network {
namespace {

// Roughly, in scalar operations, so that even a loop that computes nothing notices Ctrl-C.
constexpr double kCostOfAnIteration = 1e4;

// Takes the condition off the front.
bool take_condition(Tensors& values) {
  require(values[0].count() == 1, "a condition must be one boolean, got shape ", values[0].dims);
  const bool holds = *values[0].as<uint8_t>();
  values.erase(values.begin());
  return holds;
}

}  // namespace

Interpreter::Interpreter(const Model& model, const float* constants, std::vector<Plans>& plans)
    : model_(model), constants_(constants), plans_(plans), shapes_(plans.size()) {
  measured_.values = model.graph().values;
  for (const Value& value : measured_.values) slots_.push_back({value.type, {}});
  for (const Node* node : model.program().literals) {
    Tensor& slot = slots_[node->results[0]];
    slot.dims = node->op->shapes({measured_, *node})[0];
    if (node->op->plan) slot.data = const_cast<float*>(constants + node->integer("offset"));
  }
}

void Interpreter::run(const std::vector<Dims>& shapes, const void* const* inputs,
                      Allocate allocate) {
  const Values& slots = model_.graph().inputs;
  require(shapes.size() == slots.size(), "the stored graph takes ", slots.size(), " inputs, got ",
          shapes.size());
  for (size_t i = 0; i < slots.size(); ++i)
    slots_[slots[i]].dims = shapes[i], slots_[slots[i]].data = const_cast<void*>(inputs[i]);
  allocate_ = &allocate, arena_needed_ = 0;
  const cpu::Context context = cpu::context();
  stacks_.resize(context.threads);
  const cpu::Scope scope(context, stacks_.data());
  try {
    run(model_.program().main);
  } catch (...) {
    for (Tensor& slot : slots_) slot.owner = {}, slot.elements = {};
    throw;
  }
}

// Sizes that differ by less would only trade the memory for page faults.
bool Interpreter::is_oversized() const {
  constexpr int64_t kSpareBytes = 32 << 20, kSpareFactor = 4;
  return arena_.size() > kSpareFactor * arena_needed_ + kSpareBytes;
}

Tensors Interpreter::run(const Block& block) {
  free(block.unread);
  for (const Instruction& each : block.instructions) {
    if (each.node) {
      Tensors inputs;
      for (int value : each.node->inputs) inputs.push_back(slots_[value]);
      free(each.freed_before);
      if (each.node->op->is(Op::kEndsBlock)) return inputs;
      store(each.results, run_node(each, std::move(inputs)));
    } else {
      run_stage(each.stage);
    }
    free(each.freed_after);
  }
  return {};
}

Tensors Interpreter::run_node(const Instruction& instruction, Tensors inputs) {
  const Node& node = *instruction.node;
  if (node.op->is(Op::kRepeats)) return run_loop(instruction, std::move(inputs));
  if (!instruction.blocks.empty()) return run(instruction.blocks[!take_condition(inputs)]);
  const Site at{measured_, node};
  for (size_t i = 0; i < inputs.size(); ++i) measured_.values[node.inputs[i]].dims = inputs[i].dims;
  try {
    return node.op->run ? Tensors(node.op->run(at, inputs))
                        : Tensors{Tensor::size(node.op->shapes(at)[0][0])};
  } catch (const BadArgument& error) {
    throw BadArgument(message(at.title(), ": ", error.what()));
  }
}

Tensors Interpreter::run_loop(const Instruction& loop, Tensors state) {
  for (bool is_first = true; take_condition(state); is_first = false) {
    cpu::poll_interrupt(kCostOfAnIteration);
    if (is_first) run(loop.blocks[0]);
    store(loop.node->results, std::move(state));
    state = run(loop.blocks[1]);
  }
  return state;
}

void Interpreter::run_stage(int index) {
  const Stage& stage = model_.program().stages[index];
  std::vector<Dims>& shapes = shapes_[index];
  shapes.resize(stage.inputs.size());
  inputs_.clear(), outputs_.clear();
  for (int value : stage.inputs) {
    shapes[inputs_.size()] = slots_[value].dims;
    inputs_.push_back(slots_[value].data);
  }
  const auto plan = plans_[index].get(stage.graph, shapes);

  for (const auto& [type, dims] : plan->outputs) {
    outputs_.push_back(
        stage.outputs.empty()
            ? (*allocate_)(type, dims)
            : (slots_[stage.outputs[outputs_.size()]] = Tensor::of(type, dims)).data);
  }
  for (size_t i = 0; i < stage.sizes.size(); ++i) slots_[stage.sizes[i]].dims = {plan->sizes[i]};
  arena_needed_ = std::max(arena_needed_, plan->arena_bytes);
  if (arena_.size() < plan->arena_bytes) {
    arena_ = {};  // first, so that the two never add up
    arena_ = cpu::Bytes(plan->arena_bytes);
  }
  plan->locate({inputs_.data(), outputs_.data(), constants_, arena_.as<char>(), nullptr}, buffers_);
  plan->run({0, int64_t(plan->steps.size())}, buffers_);
}

void Interpreter::store(const Values& slots, Tensors values) {
  for (size_t i = 0; i < slots.size(); ++i) slots_[slots[i]] = std::move(values[i]);
}

void Interpreter::free(const Values& slots) {
  for (int value : slots) slots_[value].owner = {}, slots_[value].elements = {};
}

}  // namespace paddle_ext::network
