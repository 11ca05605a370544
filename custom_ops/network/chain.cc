#include "network/chain.h"

#include "core/memory.h"
#include "cpu/processor.h"
#include "cpu/threads.h"

namespace paddle_ext::network {
namespace {

// With fewer, the time would go into starting GEMMs.
constexpr int64_t kPixelsABand = 96;
// Neighbouring threads both compute the rows at their border, and each layer adds more of those.
constexpr size_t kMostLayers = 4;
// A tensor this large is worth avoiding for its memory alone, even if the rings outgrow the cache.
constexpr int64_t kHugeFloats = 8 << 20;

using Layers = std::vector<Layer>;

bool is_pointwise(const ConvAxis& a) { return a.taps == 1 && a.stride == 1 && a.in == a.out; }

// One thread's progress through one image.
struct Cursor {
  const Layer* layer;
  int64_t band_rows;
  cpu::Image x, y, addend;
  int64_t done;
};

// Has the layer at `cursor` make its rows up to `end`.
void advance(Cursor* first, Cursor* cursor, int64_t end) {
  const Layer& layer = *cursor->layer;
  while (cursor->done < end) {
    const int64_t held = cursor->y.rows_held, ring_end = (cursor->done / held + 1) * held;
    const Range rows{cursor->done, std::min({end, cursor->done + cursor->band_rows, ring_end})};
    if (cursor != first) advance(first, cursor - 1, cpu::rows_read(layer.height, rows).end);
    layer.convolution->run({layer.height,
                            layer.width,
                            cursor->x,
                            cursor->y,
                            cursor->addend,
                            layer.function,
                            rows,
                            {0, layer.convolution->parts()}});
    cursor->done = rows.end;
  }
}

int64_t floats_a_row(int64_t width, int64_t channels) {
  return width * cpu::pixel_step_for(channels);
}

// How many rows layer `index` makes at a time.
int64_t band_rows(const Layers& layers, size_t index) {
  return index + 1 < layers.size() ? band_rows(layers, index + 1) * layers[index + 1].height.stride
                                   : ceil_div(kPixelsABand, layers[index].width.out);
}

// How many its ring holds: a whole number of bands, so that wrapping round seldom cuts one in two.
int64_t ring_rows(const Layers& layers, size_t index) {
  const ConvAxis& next = layers[index + 1].height;
  const int64_t read = (band_rows(layers, index + 1) - 1) * next.stride + next.reach();
  return std::min(round_up(read, band_rows(layers, index)), next.in);
}

int64_t ring_floats(const Layers& layers, size_t index) {
  constexpr int64_t kLine = 64 / sizeof(float);
  return round_up(
      ring_rows(layers, index) * floats_a_row(layers[index].width.out, layers[index].outputs),
      kLine);
}

int64_t all_ring_floats(const Layers& layers) {
  int64_t floats = 0;
  for (size_t i = 0; i + 1 < layers.size(); ++i) floats += ring_floats(layers, i);
  return floats;
}

}  // namespace

Layers layers_of(const Site& at) {
  Layers layers;
  for (const Node& leader : at.node.leaders) layers.push_back(leader.op->layer({at.graph, leader}));
  layers.push_back(at.node.op->layer(at));
  return layers;
}

void add_chain(const Site& at, Layout& layout, const View& y) {
  const std::vector<Node>& leaders = at.node.leaders;
  const View x = layout.as_images((leaders.empty() ? at.node : leaders[0]).inputs[0]);
  const int64_t batch = y.dims[0];
  Layers layers = layers_of(at);
  std::vector<View> touched{y, x};
  std::string label;
  double multiply_adds = 0, weight_bytes = 0;
  for (size_t i = 0; i < layers.size(); ++i) {
    Layer& layer = layers[i];
    const ConvAxis &h = layer.height, &w = layer.width;
    require_room({h.reach() + 256 * h.stride, (w.out - 1) * w.stride + w.reach(), layer.inputs},
                 sizeof(float), host_memory_bytes(), "a convolution's padding is too wide");
    if (const Node& node = i < leaders.size() ? leaders[i] : at.node; node.has_addend)
      layer.addend = Images(touched.emplace_back(layout.as_images(node.inputs.back())));
    const std::string kind = (layer.convolution->takes_addend() ? "conv" : "depthwise") +
                             std::to_string(h.taps) + "x" + std::to_string(w.taps);
    label += (i ? ", " : "") + labelled(kind, layer.output_dims(batch));
    multiply_adds += batch * layer.operations();
    weight_bytes += layer.convolution->weight_count() * sizeof(float);
  }
  Plan::Entry& step = layout.add_step(Chain(std::move(layers), batch, Images(x), Images(y)),
                                      touched, multiply_adds);
  step.label = label, step.bytes += weight_bytes;
}

bool Chain::gains(Layers layers, const Layer& next) {
  const int64_t cache = cpu::cache_bytes() / sizeof(float);
  const int64_t between = next.height.in * floats_a_row(next.width.in, next.inputs);
  const bool leaves_cache = between > cache / 2, is_huge = between > kHugeFloats;
  // A chain ends before a layer that multiplies the channels, since the narrow tensor there is the
  // cheapest to write to memory.
  const bool expands = !is_huge && layers.size() > 1 && next.outputs > 2 * next.inputs;
  const bool needs_whole_rows =
      next.convolution->rows_together() > 1 || layers[0].convolution->rows_together() > 1;
  if (!leaves_cache || needs_whole_rows || expands || layers.size() == kMostLayers) return false;
  layers.push_back(next);
  int64_t floats = all_ring_floats(layers);
  for (const Layer& layer : layers) floats += layer.convolution->weight_count();
  return floats <= (is_huge ? between / 8 : cache * 3 / 4);
}

void Chain::run_alone(const Buffers& buffers) const {
  Layer layer = layers_[0];
  Images x = x_, y = y_;
  int64_t batch = batch_;
  if (ConvAxis& h = layer.height; is_pointwise(h)) {
    // Rows that do not mix: the batch is one tall image.
    x.height = y.height = layer.addend.height = h.out = h.in *= std::exchange(batch, 1);
  }
  const cpu::Convolution& convolution = *layer.convolution;
  const auto run = [&](int64_t image, Range rows, Range parts) {
    convolution.run({layer.height, layer.width, x.at(buffers, image), y.at(buffers, image),
                     layer.addend.at(buffers, image), layer.function, rows, parts});
  };
  const Range parts{0, convolution.parts()};
  const int threads = cpu::thread_count();
  const double reading_weights = 4.0 * convolution.weight_count(),
               operations = batch * layer.operations() + reading_weights;

  if (convolution.shares_its_own_work()) {
    const auto run_images = [&](Range images) {
      for (int64_t image = images.begin; image < images.end; ++image)
        run(image, {0, layer.height.out}, parts);
    };
    const bool divides_evenly = batch % threads == 0 || batch > 4 * threads;
    return divides_evenly ? in_parallel(batch, operations, run_images) : run_images({0, batch});
  }
  // Threads share out whichever is larger, the weights or the input, and each reads all the other.
  if (parts.size() >= threads &&
      convolution.weight_count() > batch * x.height * x.width * x.channels) {
    return in_parallel(parts.size(), operations, [&](Range own) {
      for (int64_t image = 0; image < batch; ++image) run(image, {0, layer.height.out}, own);
    });
  }
  if (is_pointwise(layer.height) && is_pointwise(layer.width)) {
    // A line of text has too few rows to share out evenly.
    return in_parallel(y.height * y.width, operations, [&](Range pixels) {
      const auto as_a_row = [&](const Images& images) {
        const cpu::Image whole = images.at(buffers, 0);
        float* const first = whole.data ? whole.data + pixels.begin * whole.pixel_step : nullptr;
        return cpu::Image{first, pixels.size(), whole.pixel_step, 1};
      };
      const ConvAxis down{1, 1, 1, 1, 0, 0, 1}, across{pixels.size(), 1, 1, 1, 0, 0, pixels.size()};
      convolution.run({down,
                       across,
                       as_a_row(x),
                       as_a_row(y),
                       as_a_row(layer.addend),
                       layer.function,
                       {0, 1},
                       parts});
    });
  }
  const int64_t band = convolution.rows_together(), bands = ceil_div(layer.height.out, band);
  in_parallel(batch * bands, operations, [&](Range own) {
    for_each_group(own, bands, [&](int64_t image, Range its) {
      run(image, {its.begin * band, std::min(its.end * band, layer.height.out)}, parts);
    });
  });
}

void Chain::operator()(const Buffers& buffers) const {
  if (layers_.size() == 1) return run_alone(buffers);
  double operations = 0;
  for (const Layer& layer : layers_) operations += batch_ * layer.operations();
  const int64_t height = layers_.back().height.out;
  in_parallel(batch_ * height, operations, [&](Range items) {
    const cpu::Scratch<float> rings(all_ring_floats(layers_));
    for_each_group(items, height, [&](int64_t image, Range rows) {
      float* ring = rings.data();
      Cursor cursors[kMostLayers];
      for (size_t i = 0; i < layers_.size(); ++i) {
        const Layer& layer = layers_[i];
        const cpu::Image y =
            i + 1 == layers_.size()
                ? y_.at(buffers, image)
                : cpu::Image{std::exchange(ring, ring + ring_floats(layers_, i)), layer.width.out,
                             cpu::pixel_step_for(layer.outputs), ring_rows(layers_, i)};
        cursors[i] = {&layer,
                      band_rows(layers_, i),
                      i == 0 ? x_.at(buffers, image) : cursors[i - 1].y,
                      y,
                      layer.addend.at(buffers, image),
                      rows.begin};
      }
      for (size_t i = layers_.size() - 1; i > 0; --i) {
        cursors[i - 1].done =
            cpu::rows_read(layers_[i].height, {cursors[i].done, cursors[i].done + 1}).begin;
      }
      advance(cursors, &cursors[layers_.size() - 1], rows.end);
    });
  });
}

}  // namespace paddle_ext::network
