// Dense convolution with a large filter at stride 1, by the fast Fourier transform.
//
//   24x24 inputs --real 2-D FFT--> 24x13 frequencies --a complex GEMM each--> --inverse--> 16x16
//   of a tile                      x channels in        x channels out                     outputs
//
// A 9x9 filter then costs 5 real products an output, where Winograd's method takes 25. Vectors hold
// channels throughout. Rounding errors and NaNs spread over a tile as they do in winograd.h, and
// the same rules keep them from showing. It is always float32, which here is faster than integers.
#pragma once

#include "cpu/dense/winograd.h"

namespace paddle_ext::cpu {

// One tile's frequencies, column by column. Each is a row of real parts, and then one of imaginary.
struct Spectrum {
  float* data;
  int64_t row_step;

  float* row(int64_t frequency, bool is_imaginary) const {
    return data + (2 * frequency + is_imaginary) * row_step;
  }
};

class FftConvolution : public TiledConvolution {
 public:
  // The side of the tiles that suits the filters, or 0 if Winograd's method is better.
  static int side_for(const Filters&);
  static int64_t count_frequencies(int side) { return side * (side / 2 + 1); }

  explicit FftConvolution(const Filters&);

  void run(const ConvRows&) const override;
  int64_t rows_together() const override { return made_.rows * spacing_; }
  bool shares_its_own_work() const override { return true; }

 private:
  bool stays_in_cache() const { return room_.size() <= 4 << 20; }
  // Reading the filters takes about as long as the products of this many tiles.
  int64_t cost_of_reading() const { return stays_in_cache() ? 2 : 6; }

  void run_tiles(const ConvRows&, Range tiles, int64_t at_once,
                 Callback<void(int64_t)> spoil) const;
  void multiply_frequency(int64_t frequency, int64_t tiles, Spectrum first_x, int64_t x_step,
                          Spectrum first_y, int64_t y_step) const;

  int side_;
  Extent made_;  // the outputs of a tile
  Bytes room_;
  std::vector<PackedMatrix> frequencies_;  // [inputs, real outputs and then imaginary ones]
};

}  // namespace paddle_ext::cpu
