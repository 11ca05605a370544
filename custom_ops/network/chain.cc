#include "network/chain.h"

#include "cpu/processor.h"
#include "cpu/threads.h"

namespace paddle_ext::network {
namespace {

// Fewer would spend their time starting matrix products.
constexpr int64_t kPixelsABand = 96;

// One thread's progress through one image.
struct Cursor {
  const Layer& layer;
  int64_t band_rows;
  cpu::Image x, y, addend;
  int64_t done;
};

// Has the layer at `cursor` make its rows up to `end`.
void advance(Cursor* first, Cursor* cursor, int64_t end) {
  const Layer& layer = cursor->layer;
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

}  // namespace

int64_t Chain::band_rows(size_t index) const {
  return index + 1 < layers_.size() ? (band_rows(index + 1) * layers_[index + 1].height.stride)
                                    : ceil_div(kPixelsABand, layers_[index].width.out);
}

// A whole number of bands, so that wrapping round seldom cuts one in two.
int64_t Chain::ring_rows(size_t index) const {
  const ConvAxis& next = layers_[index + 1].height;
  return std::min(
      round_up((band_rows(index + 1) - 1) * next.stride + next.reach(), band_rows(index)), next.in);
}

int64_t Chain::working_bytes() const {
  int64_t bytes = 0;
  for (size_t i = 0; i < layers_.size(); ++i) {
    bytes += layers_[i].convolution->weight_count() * sizeof(float);
    if (i + 1 < layers_.size()) bytes += ring_rows(i) * layers_[i].y.bytes_a_row();
  }
  return bytes;
}

bool Chain::extend(const Layer& next) {
  constexpr size_t kMostLayers = 4;  // with threads, each one widens the overlap of their rows
  const int64_t cache = cpu::cache_bytes();
  const bool leaves_cache = next.x.height * next.x.bytes_a_row() > cache / 2;
  // The tensor before an expansion is the cheapest to put in memory.
  const bool expands = layers_.size() > 1 && next.y.channels > 2 * next.x.channels;
  const bool needs_whole_rows =
      next.convolution->rows_together() > 1 || layers_[0].convolution->rows_together() > 1;
  if (!leaves_cache || needs_whole_rows || expands || layers_.size() == kMostLayers) return false;
  layers_.push_back(next);
  if (working_bytes() <= cache * 3 / 4) return true;
  layers_.pop_back();
  return false;
}

void Chain::run_alone(const Buffers& buffers) const {
  Layer layer = layers_[0];
  int64_t batch = batch_;
  if (ConvAxis& h = layer.height; h.taps == 1 && h.stride == 1 && h.in == h.out) {
    // Rows that do not mix: the batch is one tall image.
    layer.x.height = layer.y.height = layer.addend.height = h.out = h.in *= std::exchange(batch, 1);
  }
  // Threads share out whichever is larger, the weights or the input, and each reads all the other.
  const int64_t together = layer.convolution->rows_together(),
                bands = ceil_div(layer.height.out, together);
  const Range rows{0, batch * bands}, parts{0, layer.convolution->parts()};
  const bool by_parts =
      parts.size() >= cpu::thread_limit &&
      layer.convolution->weight_count() > batch * layer.x.height * layer.x.width * layer.x.channels;
  const double reading_weights = 4.0 * layer.convolution->weight_count();
  in_parallel(
      (by_parts ? parts : rows).size(), batch * layer.operations() + reading_weights,
      [&](Range own) {
        for_each_group(by_parts ? rows : own, bands, [&](int64_t image, Range its_bands) {
          const Range its_rows{its_bands.begin * together,
                               std::min(its_bands.end * together, layer.height.out)};
          layer.convolution->run({layer.height, layer.width, layer.x.at(buffers, image),
                                  layer.y.at(buffers, image), layer.addend.at(buffers, image),
                                  layer.function, its_rows, by_parts ? own : parts});
        });
      });
}

void Chain::run(const Buffers& buffers) const {
  if (layers_.size() == 1) return run_alone(buffers);
  double operations = 0;
  for (const Layer& layer : layers_) operations += batch_ * layer.operations();
  const int64_t height = layers_.back().height.out;
  in_parallel(batch_ * height, operations, [&](Range units) {
    for_each_group(units, height, [&](int64_t image, Range rows) {
      constexpr int64_t kLine = 64 / sizeof(float);
      auto* ring = static_cast<float*>(
          cpu::scratch_bytes(cpu::Slot::kRings, working_bytes() + 64 * layers_.size()));
      std::vector<Cursor> cursors;
      for (size_t i = 0; i < layers_.size(); ++i) {
        const Layer& layer = layers_[i];
        const bool is_last = i + 1 == layers_.size();
        const cpu::Image y = is_last
                                 ? layer.y.at(buffers, image)
                                 : cpu::Image{ring, layer.y.width,
                                              cpu::pixel_step_for(layer.y.channels), ring_rows(i)};
        if (!is_last) ring += round_up(y.rows_held * y.width * y.pixel_step, kLine);
        cursors.push_back({layer, band_rows(i),
                           i == 0 ? layer.x.at(buffers, image) : cursors.back().y, y,
                           layer.addend.at(buffers, image), rows.begin});
      }
      for (size_t i = layers_.size() - 1; i > 0; --i) {
        cursors[i - 1].done =
            cpu::rows_read(layers_[i].height, {cursors[i].done, cursors[i].done + 1}).begin;
      }
      advance(&cursors.front(), &cursors.back(), rows.end);
    });
  });
}

}  // namespace paddle_ext::network
