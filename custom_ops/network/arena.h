// The buffers of a plan. Those that hold activations share one arena, and reuse each other's space.
#pragma once

#include "network/view.h"

namespace paddle_ext::network {

struct Buffer {
  enum Home { kArena, kInput, kOutput, kWeights, kSaved };

  Home home;
  int64_t place;  // bytes into the arena or the saved, numbers into the weights, or which input or
                  // output
  int64_t bytes = 0;
  int first_step = -1, last_step = -1;
};

// Gives each buffer of the arena its place, and returns the arena's size.
int64_t lay_out_arena(std::vector<Buffer>& buffers);

}  // namespace paddle_ext::network
