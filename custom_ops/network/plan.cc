#include "network/plan.h"

#include "core/memory.h"
#include "network/chain.h"
#include "network/layout.h"
#include "network/tables.h"

namespace paddle_ext::network {
namespace {

// A node, and the nodes after it that its kernel can do on the way.
struct Job {
  int head, result;
  int addend = -1;
  Function function{};
};

class Planner {
 public:
  Planner(const Graph& graph, const std::vector<Packed>& packed, Plan& plan)
      : graph_(graph),
        packed_(packed),
        plan_(plan),
        dims_(infer_shapes(graph, plan.inputs)),
        layout_(graph, dims_, plan) {}

  void plan() {
    std::vector<bool> is_done(dims_.size());
    for (int index = 0; index < int(dims_.size()); ++index) {
      const Node& node = graph_.nodes[index];
      if (node.is_size() || is_done[index]) continue;
      const Job job = fuse(index, is_done);
      const bool is_empty =
          count_elements(dims_[index]) == 0 && node.op != Op::kOutput && node.op != Op::kInput;
      layout_.bind(job.result,
                   is_empty ? layout_.add_buffer(dims_[index], plain_order(dims_[index].size()))
                            : plan_job(node, job));
      for (int input : node.inputs) {
        if (!graph_.nodes[input].is_size()) layout_.release(input);
      }
      if (job.addend >= 0) layout_.release(job.addend);
    }
  }

 private:
  Job fuse(int head, std::vector<bool>& is_done) const {
    const Node& node = graph_.nodes[head];
    Job job{head, head};
    if (node.op < Op::kConv || node.op > Op::kOperator) return job;
    if (node.op == Op::kFunction) job.function = node.function();
    const bool takes_addend = node.op == Op::kLinear ||
                              (node.op == Op::kConv && packed_[head].convolution->takes_addend());
    for (int next; (next = layout_.sole_reader(job.result)) >= 0;
         is_done[job.result = next] = true) {
      const Node& reader = graph_.nodes[next];
      if (reader.op == Op::kFunction && job.function.is_identity()) {
        job.function = reader.function();
      } else if (reader.op == Op::kFunction && reader.variant == Function::kIdentity &&
                 !job.function.is_scaled()) {
        job.function.scale = reader.function().scale, job.function.shift = reader.function().shift;
      } else if (reader.op == Op::kOperator && Operator(reader.variant) == Operator::kAdd &&
                 takes_addend && job.result == head) {
        const int other = reader.inputs[reader.inputs[0] == head];
        if (!layout_[other].exists() || dims_[other] != dims_[head]) break;
        job.addend = other;
      } else {
        break;
      }
    }
    return job;
  }

  View plan_job(const Node& node, const Job& job) {
    const Dims& dims = dims_[job.head];
    if (node.op == Op::kInput)
      return layout_.add_buffer(dims, plain_order(dims.size()), Buffer::kInput, inputs_++);
    if (node.op == Op::kConstant)
      return layout_.add_buffer(dims, plain_order(dims.size()), Buffer::kWeights, node.integer(0));
    const View x = layout_[node.inputs[0]];
    switch (node.op) {
      case Op::kOutput:
        return output(x);
      case Op::kConv:
        return convolve(node, job);
      case Op::kConvTranspose:
        return convolve_transposed(node, job);
      case Op::kLinear:
        return linear(job, x);
      case Op::kMatmul:
        return matmul(job, x, layout_[node.inputs[1]]);
      case Op::kFunction: {
        const View out = layout_.allocate_like(job.result, {x});
        layout_.add_step(node.name, map_step(job.function, x, out), {out, x});
        return out;
      }
      case Op::kOperator:
        return combine(node, job, x, layout_[node.inputs[1]]);
      case Op::kReduce:
        return reduce(node, job, x);
      case Op::kSoftmax:
      case Op::kLayerNorm:
        return normalise(node, job, x);
      case Op::kPool:
      case Op::kAdaptivePool:
      case Op::kResize:
        return resample(node, job, layout_.as_images(node.inputs[0]));
      case Op::kReshape:
        return reshape(x, dims);
      case Op::kTranspose:
        return x.transposed(node.integers());
      case Op::kSlice: {
        const int64_t axis = node.integer(0), step = node.integer(1);
        const Stretch taken =
            slice_of(x.dims[axis], dims_[node.inputs[1]][0], dims_[node.inputs[2]][0], step);
        return x.sliced(axis, taken.first, taken.count, step);
      }
      case Op::kExpand:
        return x.broadcast(dims);
      case Op::kConcat:
        return concat(node, job);
      default:
        return pad(node, job, x);
    }
  }

  // A result that already lies as Paddle's tensors do is computed straight into one.
  View output(const View& x) {
    const int64_t index = plan_.outputs.size();
    const Order order = plain_order(x.dims.size());
    plan_.outputs.push_back(x.dims);
    require_room(x.dims, sizeof(float), host_memory_bytes(), "use a smaller batch");
    Buffer& buffer = plan_.buffers[x.buffer];
    if (buffer.home == Buffer::kArena && buffer.size == x.count() &&
        x == View::dense(x.buffer, x.dims, order)) {
      buffer.home = Buffer::kOutput, buffer.place = index;
      return x;
    }
    const View out = layout_.add_buffer(x.dims, order, Buffer::kOutput, index);
    layout_.add_copy(x, out);
    return out;
  }

  View convolve(const Node& node, const Job& job) {
    const Dims& weight = dims_[node.inputs[1]];
    const View x = layout_.as_images(node.inputs[0]);
    const View addend = job.addend < 0 ? View{} : layout_.as_images(job.addend);
    const View y = layout_.allocate(job.result, kChannelsLast);
    add_layer(job, conv_axis(node, 0, x.dims[2], weight[2]),
              conv_axis(node, 1, x.dims[3], weight[3]), x, addend, y);
    return y;
  }

  void add_layer(const Job& job, const ConvAxis& height, const ConvAxis& width, const View& x,
                 const View& addend, const View& y) {
    const Layer layer{packed_[job.head].convolution.get(),
                      height,
                      width,
                      Images(x),
                      Images(y),
                      Images(addend),
                      job.function};
    require_room({height.reach() + 256 * height.stride,
                  (width.out - 1) * width.stride + width.reach(), x.dims[1]},
                 sizeof(float), host_memory_bytes(), "a convolution's padding is too wide");
    const std::string label = (layer.convolution->takes_addend() ? "conv" : "depthwise") +
                              std::to_string(height.taps) + "x" + std::to_string(width.taps);
    const double multiply_adds = x.dims[0] * layer.operations();
    const bool follows =
        chain_ && chain_step_ == plan_.steps.size() && x == chain_output_ && layout_.is_expiring(x);
    if (follows && chain_->extend(layer)) {
      plan_.buffers[x.buffer].home = Buffer::kNowhere;
      plan_.steps.back().bytes -= x.count() * sizeof(float);
      layout_.extend_step(label, {y, addend}, multiply_adds);
    } else {
      chain_ = std::make_shared<Chain>(x.dims[0], layer);
      layout_.add_step(
          label, [chain = chain_](const Buffers& buffers) { chain->run(buffers); }, {y, x, addend},
          multiply_adds);
    }
    plan_.steps.back().bytes += layer.convolution->weight_count() * sizeof(float);
    chain_step_ = plan_.steps.size(), chain_output_ = y;
  }

  // See Packed for the method.
  View convolve_transposed(const Node& node, const Job& job) {
    const Dims &weight = dims_[node.inputs[1]], &dims = dims_[job.head];
    const View x = layout_.as_images(node.inputs[0]);
    const ConvAxis h = transposed_axis(node, 0, x.dims[2], weight[2]),
                   w = transposed_axis(node, 1, x.dims[3], weight[3]);
    const auto by_phase = [](const ConvAxis& a) {
      const int64_t taps = ceil_div(a.reach(), a.stride),
                    out = ceil_div(a.pad_before + a.out, a.stride);
      return ConvAxis{a.in, taps, 1, 1, taps - 1, std::max<int64_t>(out - a.in, 0), out};
    };
    const ConvAxis down = by_phase(h), across = by_phase(w);
    const int64_t batch = dims[0], groups = node.numbers.back();
    const Dims split{batch, groups, h.stride, w.stride, dims[1] / groups, down.out, across.out};
    count_elements(split);
    const View phases = layout_.add_buffer(
        {batch, dims[1] * h.stride * w.stride, down.out, across.out}, kChannelsLast);
    add_layer(job, down, across, x, {}, phases);
    const View whole = reshape_into(
        phases.reshaped(split)->transposed({0, 1, 4, 5, 2, 6, 3}),
        layout_.add_buffer({batch, dims[1], down.out * h.stride, across.out * w.stride},
                           kChannelsLast));
    return whole.sliced(2, h.pad_before, h.out).sliced(3, w.pad_before, w.out);
  }

  View linear(const Job& job, const View& source) {
    const cpu::PackedMatrix& matrix = *packed_[job.head].matrix;
    const View x = layout_.as_rows(source),
               addend = job.addend < 0 ? View{} : layout_.as_rows(layout_[job.addend]);
    const View out = layout_.allocate(job.result, plain_order(source.dims.size()));
    layout_.add_step("linear", linear_step(x, matrix, addend, job.function, *out.as_rows()),
                     {out, x, addend}, double(out.count()) * matrix.depth());
    plan_.steps.back().bytes += matrix.bytes();
    return out;
  }

  View matmul(const Job& job, View a, const View& b) {
    if (a.dims.back() > 1 && a.steps.back() != 1) a = layout_.copied(a, plain_order(a.dims.size()));
    const View out = layout_.allocate(job.result, plain_order(dims_[job.head].size()));
    const auto batched = [&](const View& v) {
      return v.broadcast(Dims(out.dims.begin(), out.dims.end() - 2) +
                         Dims(v.dims.end() - 2, v.dims.end()));
    };
    layout_.add_step("matmul", matmul_step(batched(a), batched(b), job.function, out), {out, a, b},
                     double(out.count()) * a.dims.back());
    return out;
  }

  View combine(const Node& node, const Job& job, View a, View b) {
    const View out = layout_.allocate_like(job.result, {a, b});
    // Transposing an operand first is quicker than gathering it.
    const Order order = out.order();
    for (View* operand : {&a, &b}) {
      if (operand->dims == out.dims && out.count() > 1 &&
          operand->steps[order.back()] > out.steps[order.back()]) {
        *operand = layout_.copied(*operand, order);
      }
    }
    layout_.add_step(node.name,
                     combine_step(Operator(node.variant), job.function, a.broadcast(out.dims),
                                  b.broadcast(out.dims), out),
                     {out, a, b});
    return out;
  }

  View reduce(const Node& node, const Job& job, const View& source) {
    const Dims& dims = dims_[job.head];
    Order kept, reduced;
    Dims sizes;
    for (int64_t axis : source.order())
      (dims[axis] == source.dims[axis] ? kept : reduced).push_back(axis);
    for (int64_t axis : kept) sizes.push_back(dims[axis]);
    const View out = layout_.allocate(job.result, reduced + kept);
    const View x =
        reshape(source.transposed(kept + reduced), sizes + Dims{source.count() / out.count()});
    layout_.add_step(node.name,
                     reduce_step(cpu::Reduction(node.variant), x,
                                 *out.transposed(kept + reduced).reshaped(sizes)),
                     {out, x});
    return out;
  }

  View normalise(const Node& node, const Job& job, const View& source) {
    const auto weights = [&](size_t input) {
      const View all = layout_[node.inputs[input]].broadcast({source.dims.back()});
      return layout_.as_rows(all);
    };
    const bool is_softmax = node.op == Op::kSoftmax;
    const View scale = is_softmax ? View{} : weights(1), bias = is_softmax ? View{} : weights(2);
    const View x = layout_.as_rows(source);
    const bool overwrites =
        source.as_rows() && layout_.is_expiring(source) && !source.repeats_elements();
    const View out =
        overwrites ? source : layout_.allocate(job.result, plain_order(source.dims.size()));
    layout_.add_step(node.name,
                     is_softmax ? softmax_step(x, *out.as_rows())
                                : layer_norm_step(x, scale, bias, node.numbers[0], *out.as_rows()),
                     {out, x, scale, bias});
    return out;
  }

  View resample(const Node& node, const Job& job, const View& x) {
    const Dims& dims = dims_[job.head];
    if (node.op == Op::kResize && dims == x.dims) return x;
    require_room(dims, sizeof(float), host_memory_bytes(), "use a smaller batch");
    const View out = layout_.allocate(job.result, kChannelsLast);
    const auto table = [&](auto make, size_t axis) {
      return make(node, axis, x.dims[2 + axis], dims[2 + axis]);
    };
    layout_.add_step(
        node.name,
        node.op == Op::kResize
            ? resize_step(node.variant, x, table(resize_blends, 0), table(resize_blends, 1), out)
            : pool_step(node.variant, x, table(pool_windows, 0), table(pool_windows, 1), out),
        {out, x});
    return out;
  }

  // When a copy is needed, images stay channels-last if they can, as after a channel shuffle.
  View reshape(const View& x, const Dims& dims) {
    if (const std::optional<View> view = x.reshaped(dims)) return *view;
    const bool stays = dims.size() == 4 && x.order().back() + 1 != int64_t(x.dims.size()) &&
                       View::dense(0, dims, kChannelsLast).reshaped(x.dims);
    return reshape_into(x,
                        layout_.add_buffer(dims, stays ? kChannelsLast : plain_order(dims.size())));
  }

  View reshape_into(const View& x, const View& out) {
    layout_.add_copy(x, out.reshaped(x.dims).value());
    return out;
  }

  View concat(const Node& node, const Job& job) {
    const int largest =
        *std::max_element(node.inputs.begin(), node.inputs.end(),
                          [&](int a, int b) { return layout_[a].count() < layout_[b].count(); });
    const View out = layout_.allocate(job.result, layout_[largest].order());
    int64_t first = 0;
    for (int input : node.inputs) {
      const int64_t length = dims_[input][node.integer(0)];
      layout_.add_copy(layout_[input],
                       out.sliced(node.integer(0), std::exchange(first, first + length), length));
    }
    return out;
  }

  View pad(const Node& node, const Job& job, const View& x) {
    const View out = layout_.allocate(job.result, x.order());
    View inner = out;
    for (size_t axis = 0; axis < x.dims.size(); ++axis) {
      const int64_t before = node.integer(1 + 2 * axis), after = node.integer(2 + 2 * axis);
      for (const View& margin :
           {inner.sliced(axis, 0, before), inner.sliced(axis, before + x.dims[axis], after)}) {
        if (margin.count() > 0)
          layout_.add_step("fill", fill_step(node.numbers[0], margin), {margin});
      }
      inner = inner.sliced(axis, before, x.dims[axis]);
    }
    layout_.add_copy(x, inner);
    return out;
  }

  const Graph& graph_;
  const std::vector<Packed>& packed_;
  Plan& plan_;
  const std::vector<Dims> dims_;
  Layout layout_;
  int64_t inputs_ = 0;
  std::shared_ptr<Chain> chain_;  // the latest, with how many steps there were after it
  size_t chain_step_ = 0;
  View chain_output_;
};

}  // namespace

Plan make_plan(const Graph& graph, const std::vector<Packed>& packed,
               const std::vector<Dims>& inputs) {
  Plan plan;
  plan.inputs = inputs;
  Planner(graph, packed, plan).plan();
  plan.arena_size = lay_out_arena(plan.buffers);
  require_room({plan.arena_size}, sizeof(float), host_memory_bytes(), "use a smaller batch");
  return plan;
}

}  // namespace paddle_ext::network
