// Pools and resizes of channels-last images. A vector holds neighbouring channels, and a table for
// each axis says which inputs make each output:
//
//   inputs   0 1 2 3 4        Window {1, 4}: the largest or the mean of inputs 1 to 3
//   output       o            Blend {1, 2, 0.25}: three parts of input 1 and one of input 2
#pragma once

#include <vector>

#include "cpu/strided.h"

namespace paddle_ext::cpu {

struct Window {
  Range inputs;
  int64_t divisor;  // of a mean, which may count padding
};

struct Blend {
  int64_t first, second;
  float weight;  // of the second
};

struct Taps {
  Range inputs;
  const float* weights;  // by input
};

// Each writes one row of the output, whose pixels are the rows of `out`.
void pool_row(bool takes_max, Image x, int64_t channels, Window down,
              const std::vector<Window>& across, Matrix out);
void pick_row(Image x, int64_t channels, Blend down, const std::vector<Blend>& across, Matrix out);
void blend_row(Image x, int64_t channels, Blend down, const std::vector<Blend>& across, Matrix out);

// Their gradients. Each adds one row of dy's contribution to dx. Where several inputs tie for a
// maximum, the first gets the gradient.
void unpool_row(bool takes_max, Image x, Image dx, int64_t channels, Window down,
                const std::vector<Window>& across, Matrix dy);
void unblend_row(bool blends, Image dx, int64_t channels, Blend down,
                 const std::vector<Blend>& across, Matrix dy);

struct GridRules {
  enum Outside { kZeros, kBorder, kReflection };

  bool is_nearest, aligns_corners;
  Outside outside;
  bool rounds_ties_away = false;  // from zero, and not to the even pixel
};

// Each row of `points` is an x and a y, from -1 to 1 across the image. It makes a row of `out`.
void sample_points(const GridRules&, Image x, Matrix points, Matrix out, Extent);

// The gradient of a bilinear sample with zeros outside. It adds to dx, and writes dpoints.
void unsample_points(bool aligns_corners, Image x, Image dx, Matrix points, Matrix dpoints,
                     Matrix dy, Extent);

struct RoiRules {
  float scale;      // from a box's units to pixels
  int64_t samples;  // along each side of a bin; 0 takes about one a pixel
  bool is_aligned;  // to the pixels' centres; otherwise a box has at least one pixel a side
};

// Each pixel of `out` is the mean of bilinear samples in its bin of a box, given by its corners.
// Throws BadArgument for a box that is absurdly large.
void align_box(const RoiRules&, Image x, int64_t channels, const float* box, Image out);

}  // namespace paddle_ext::cpu
