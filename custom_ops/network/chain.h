// Convolutions that run one after another, a few rows at a time, so that what lies between them
// never leaves the cache:
//
//   x (memory)      ring        ring      y (memory)
//   ##########  ->  [row 4]     [row 4]   ##########     Each layer pulls from the one before just
//   ##########      [row 5] ->  [row 5] ->               the rows that its next band reads, into
//   ##########      [row 6]                              a ring that holds no more than those.
//                   [row 3]
#pragma once

#include "cpu/convolution.h"
#include "network/images.h"
#include "network/layout.h"

namespace paddle_ext::network {

struct Layer {
  const cpu::Convolution* convolution;
  ConvAxis height, width;
  int64_t inputs, outputs;  // channels
  Function function;
  Images addend{};

  Dims output_dims(int64_t batch) const { return {batch, outputs, height.out, width.out}; }
  double operations() const { return double(convolution->weight_count()) * height.out * width.out; }
};

// The convolutions of a node's leaders, and then its own.
std::vector<Layer> layers_of(const Site&);

// Adds the step that runs them, into `y`.
void add_chain(const Site&, Layout&, const View& y);

class Chain {
 public:
  // Whether a layer that alone reads the last one's output should join them.
  static bool gains(std::vector<Layer> layers, const Layer& next);

  Chain(std::vector<Layer> layers, int64_t batch, Images x, Images y)
      : layers_(std::move(layers)), batch_(batch), x_(x), y_(y) {}

  void operator()(const Buffers&) const;

 private:
  void run_alone(const Buffers&) const;

  std::vector<Layer> layers_;
  int64_t batch_;
  Images x_, y_;
};

}  // namespace paddle_ext::network
