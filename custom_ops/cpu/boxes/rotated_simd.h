// The two steps of cpu/boxes/rotated.h that run in the lanes.

#include "cpu/boxes/lanes.h"

PADDLE_EXT_INLINE Vec<double> epsilon(Vec<double>) { return splat(scalar::epsilon(0)); }

#include "core/box_rotated_math.h"

// Each lane keeps a bit for each of 32 vectors, so that the tests run without a branch.
int find_meeting(const BoundsList::Group* groups, const Bounds& bounds, int begin, int end,
                 int32_t* found) {
  constexpr int kGroup = BoundsList::kGroup, kWidth = kLanes<float>, kSpan = 32 * kWidth;
  assert(begin % kGroup == 0);
  const Vec<float> x0 = splat(bounds.x0), y0 = splat(bounds.y0), x1 = splat(bounds.x1),
                   y1 = splat(bounds.y1);
  int count = 0;
  for (; begin < end; begin += kSpan) {
    Vec<uint32_t> bits{}, bit = bits + 1;
    const auto* const stop = groups + (std::min(begin + kSpan, end) + kGroup - 1) / kGroup;
    for (const auto* group = groups + begin / kGroup; group < stop; ++group) {
      for (int at = 0; at < kGroup; at += kWidth, bit += bit) {
        bits |= bit & Vec<uint32_t>((x0 <= load(group->x1 + at)) & (load(group->x0 + at) <= x1) &
                                    (y0 <= load(group->y1 + at)) & (load(group->y0 + at) <= y1));
      }
    }
    for (int word = 0; word < kWidth / 2; ++word) {
      for (uint64_t rest = Vec<uint64_t>(bits)[word]; rest; rest &= rest - 1) {
        const unsigned place = __builtin_ctzll(rest);
        found[count++] = begin + place % 32 * kWidth + 2 * word + place / 32;
      }
    }
  }
  return count;
}

// Spare lanes repeat the last shape.
template <class Shape>
PADDLE_EXT_INLINE void gather(const double* shapes, const int32_t* indices, int count, Shape& to) {
  constexpr int kFields = sizeof(Shape) / sizeof(Vec<double>);
  RowOffsets<double> rows;
  for (int lane = 0; lane < kLanes<double>; ++lane) {
    rows.of[lane] = int64_t(indices[std::min(lane, count - 1)]) * kFields;
  }
  rows_to_lanes(shapes, rows, kFields, reinterpret_cast<Vec<double>*>(&to));
}

// `first` and `second` are arrays of Shape<double>.
template <template <class> class Shape>
[[gnu::flatten]] void compare_pairs(const double* first, const double* second, const int32_t* rows,
                                    const int32_t* columns, int count, BoxMode mode,
                                    double* values) {
  for (int at = 0; at < count; at += kLanes<double>) {
    Shape<Vec<double>> a, b;
    gather(first, rows + at, count - at, a);
    gather(second, columns + at, count - at, b);
    store_strided(values + at, 1, count - at, rotated_similarity(a, b, mode));
  }
}

constexpr auto kCompareRectangles = compare_pairs<Rectangle>, kCompareQuads = compare_pairs<Quad>;
