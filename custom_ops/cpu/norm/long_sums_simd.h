// Long sums are made of short ones in float32, which are added up in float64. A float32 total would
// round each addend the same way once it is large, and so lose a small spread about a large mean.

typedef double WideLanes __attribute__((vector_size(2 * kVectorBytes)));

struct Sum {
  Vec<float> recent{};
  WideLanes total{};

  PADDLE_EXT_INLINE void carry() {
    total += __builtin_convertvector(recent, WideLanes);
    recent = Vec<float>{};
  }
  PADDLE_EXT_INLINE double result() const {
    double sum = 0;
    for (int lane = 0; lane < kLanes<float>; ++lane) sum += total[lane];
    return sum;
  }
};

// Adds each lane to a total of its own.
PADDLE_EXT_INLINE void add_widened(double* totals, Vec<float> value) {
  typedef WideLanes Unaligned __attribute__((aligned(sizeof(double))));
  *reinterpret_cast<Unaligned*>(totals) += __builtin_convertvector(value, WideLanes);
}
