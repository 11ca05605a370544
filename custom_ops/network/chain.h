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
#include "network/steps.h"

namespace paddle_ext::network {

struct Layer {
  const cpu::Convolution* convolution;
  ConvAxis height, width;
  Images x, y, addend;
  Function function;

  double operations() const { return double(convolution->weight_count()) * height.out * width.out; }
};

class Chain {
 public:
  Chain(int64_t batch, const Layer& first) : batch_(batch), layers_{first} {}

  // Appends a layer that alone reads the last one's output, if that would pay.
  bool extend(const Layer& next);

  void run(const Buffers&) const;

 private:
  void run_alone(const Buffers&) const;
  // How many rows layer `index` makes at a time, and how many of them its ring holds.
  int64_t band_rows(size_t index) const;
  int64_t ring_rows(size_t index) const;
  int64_t working_bytes() const;

  int64_t batch_;
  std::vector<Layer> layers_;
};

}  // namespace paddle_ext::network
