// The GEMM behind dense convolutions, linear layers and attention.
//
// The right matrix is packed once into panels a few vectors wide. A tile of the result stays in
// registers while one number of each left row, spread over the lanes, meets one row of a panel:
//
//                          panel: [ bias  ][ bias  ]
//                                 [ k = 0 ][ k = 0 ]
//                                 [ k = 1 ][ k = 1 ] ...
//   left row 0:  k0 k1 ...        [  sum  ][  sum  ]
//   left row 1:  k0 k1 ...        [  sum  ][  sum  ]     6 x 2 vectors in 16 registers,
//   ...                              ...      ...        8 x 3 in 32
//
// A last vector that the columns do not fill steps back over its neighbour.
//
// The left matrix is never copied. Its rows are pointers, and a row may lie in several segments,
// so a convolution's window is read where it lies, with no im2col. Every sum runs in the order of
// k, so no result depends on how the work is cut up. integers.h has the GEMM in int16 and int8.
#pragma once

#include "core/function.h"
#include "cpu/lookahead.h"
#include "cpu/precision.h"
#include "cpu/scratch.h"
#include "cpu/simd/isa.h"
#include "cpu/strided.h"

namespace paddle_ext::cpu {

class PackedMatrix {
 public:
  struct Panel {
    Range columns;
    int vectors;
    float* data;
  };

  // It takes the narrowest type, down to `narrowest`, that is faster at this size on this machine.
  PackedMatrix(int64_t depth, int64_t columns, Precision narrowest = {});
  // In memory that the caller lends, of room_for(depth, columns) bytes.
  PackedMatrix(int64_t depth, int64_t columns, Precision narrowest, void* memory);
  static int64_t room_for(int64_t depth, int64_t columns);

  // `source` is depth x columns. `bias` has a number for each column, and the other two one for
  // each row, as in Rounding. Each may be null.
  void pack(Matrix source, const float* bias, const float* gains = nullptr,
            const float* means = nullptr);

  Isa isa() const { return isa_; }
  Precision type() const { return type_; }
  bool uses_vnni() const { return uses_vnni_; }
  const float* gains() const { return gains_.as<float>(); }
  int64_t depth() const { return depth_; }
  int64_t columns() const { return columns_; }
  int64_t panel_rows() const { return panel_rows_; }  // of four bytes a column
  int64_t bytes() const { return panel_rows_ * columns_ * sizeof(float); }
  Range all_panels() const { return {0, panel_count_}; }
  Panel panel(int64_t index) const;

  bool stays_in_cache() const;
  // How many left rows to take at a time: few while the panels stay in cache, else many.
  int64_t block_rows() const;
  static constexpr int64_t kMostBlockRows = 240;

 private:
  void lay_out_floats(const Panel&, Matrix source, const float* bias, float* to) const;

  Isa isa_;
  Precision type_;
  bool uses_vnni_;
  int64_t depth_, columns_, panel_rows_;
  int64_t panel_count_, vectors_a_panel_, wider_panels_;  // the first few have one vector more
  Bytes owned_, gains_;
  float* data_;
};

inline PackedMatrix::Panel PackedMatrix::panel(int64_t index) const {
  const int64_t lanes = float_lanes(isa_), vectors = vectors_a_panel_ + (index < wider_panels_);
  const int64_t first = (index * vectors_a_panel_ + std::min(index, wider_panels_)) * lanes;
  return {{first, std::min(first + vectors * lanes, columns_)},
          int(vectors),
          data_ + first * panel_rows_};
}

// A packed matrix in scratch, for a right side that changes from call to call.
class ScratchMatrix : private Scratch<char>, public PackedMatrix {
 public:
  ScratchMatrix(int64_t depth, int64_t columns, Precision narrowest = {})
      : Scratch(room_for(depth, columns)), PackedMatrix(depth, columns, narrowest, data()) {}
};

// The type for a product whose right side is rounded on every run, which few rows would not repay.
// Deep ones stay in float32: a long row of attention weights has many tiny ones, which would all
// round to zero although their sum matters.
inline Precision narrowest_between(int64_t rows, int64_t depth, Precision allowed) {
  return rows < 32 || depth > 128 ? Precision::kFloat32 : allowed;
}

// Row i is the `length` numbers at rows[i] + segments[s], for each s in turn.
struct LeftRows {
  const float* const* rows;
  int64_t count;
  const int64_t* segments;
  int64_t segment_count, length;
};

// out = function(left * right + bias + addend). `addend` may be null, or `out` itself.
struct Result {
  Matrix out, addend;
  Function function;
  Lookahead* lookahead = nullptr;  // its work is in multiply-adds

  Result from(int64_t row, int64_t column) const {
    return {out.from(row, column), addend.data ? addend.from(row, column) : addend, function,
            lookahead};
  }
};

void multiply(const LeftRows& left, const PackedMatrix& right, Range panels, const Result&);

// For a left matrix of evenly spaced rows, whose column_step is 1.
void multiply(Matrix left, int64_t rows, const PackedMatrix& right, Range panels, const Result&);

}  // namespace paddle_ext::cpu
