// The buffers of a plan. Those that hold activations share one arena, and reuse each other's space.
#pragma once

#include "network/view.h"

namespace paddle_ext::network {

struct Buffer {
  enum Home { kArena, kInput, kOutput, kWeights, kSaved };

  Home home;
  // For kArena and kSaved an offset in bytes, for kWeights one in floats, and otherwise an index.
  int64_t place;
  int64_t bytes = 0;
  int first_step = -1, last_step = -1;
};

// Gives each saved buffer its place, and returns their total size. One that no step touches from
// `turn` on goes back to the arena: a gradient may need only the shape of its input.
int64_t lay_out_saved(std::vector<Buffer>& buffers, int64_t turn);

// Gives each buffer of the arena its place, and returns the arena's size.
int64_t lay_out_arena(std::vector<Buffer>& buffers);

}  // namespace paddle_ext::network
