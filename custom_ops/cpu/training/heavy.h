// A layer with many weights for its pixels. Moving the weights would cost as much as its products,
// so each product takes a long run of the batch, and reads or writes the weights once, where they
// lie. Threads share out the weights, and none keeps sums of its own.
//
//   z = a * weights        dweights (+)= a' * dz        da = dz * weights'
#pragma once

#include "cpu/training/units.h"

namespace paddle_ext::cpu {

bool is_heavy(const TrainedLayer&);

void heavy_forward(const TrainedLayer&, Matrix x, const float* bias, Matrix z, const Units&,
                   ChannelSums*);

// The three products of one run, which is the layer with a shorter batch.

// With each pixel's window as a row. It takes any layer without groups.
namespace by_windows {
void make_z(const TrainedLayer&, Matrix a, const float* bias, Matrix z);
void make_dweights(const TrainedLayer&, Matrix a, Matrix dz, float* dweights, bool adds);
void make_da(const TrainedLayer&, Matrix dz, Matrix da);
}  // namespace by_windows

// By the method of dense/winograd.h. A result that is not finite is made again by windows.
namespace by_tiles {
bool takes(const TrainedLayer&);
void make_z(const TrainedLayer&, Matrix a, const float* bias, Matrix z);
void make_dweights(const TrainedLayer&, Matrix a, Matrix dz, float* dweights, bool adds);
void make_da(const TrainedLayer&, Matrix dz, Matrix da);
}  // namespace by_tiles

}  // namespace paddle_ext::cpu
