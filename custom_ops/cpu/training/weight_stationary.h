// Weight-stationary kernels, for a layer with many weights and few pixels. Packing all its weights,
// or a partial gradient of them for each thread, would cost as much as the products. So a long run
// of the batch is held in memory, and each weight is read or written once for the run, where it
// lies. Threads share out the weights.
#pragma once

#include "cpu/training/passes.h"

namespace paddle_ext::cpu {

// The three products of one run. Each takes the layer with its batch cut down to that run.
//
//   z = a * weights        dweights (+)= a' * dz        da = dz * weights'
struct StationaryProducts {
  void (*make_z)(const TrainedLayer&, Matrix a, const float* bias, Matrix z);
  void (*make_dweights)(const TrainedLayer&, Matrix a, Matrix dz, float* dweights, bool adds);
  void (*make_da)(const TrainedLayer&, Matrix dz, Matrix da);
};

extern const StationaryProducts kIm2colProducts, kWinogradProducts;

void run_stationary(const ForwardPass&, const StationaryProducts&);
void run_stationary(const BackwardPass&, const StationaryProducts&);

}  // namespace paddle_ext::cpu
