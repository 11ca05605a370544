// The CPU kernels, and the choice among their builds at run time.
#pragma once

#include <atomic>
#include <string>
#include <type_traits>
#include <vector>

#include "core/box_shape.h"
#include "core/conv_shape.h"

namespace paddle_ext::cpu {

// The tensors of a convolution's backward pass. dx may be null; so may dweight and dbias, together.
template <class T>
struct Backward {
  const T *x, *weight, *dy;
  T *dx, *dweight, *dbias;
};

// Tensors are dense, and outputs need not be initialised.
template <class T>
struct Kernels {
  // `bias` may be null.
  void (*conv_forward)(const ConvShape&, const T* x, const T* weight, const T* bias, T* y);
  void (*conv_backward)(const ConvShape&, const Backward<T>&);

  void (*box_similarity)(const BoxShape&, BoxOptions, const T* boxes1, const T* boxes2, T* out);
  void (*box_match)(const BoxShape&, BoxOptions, const T* boxes1, const T* boxes2, T* values,
                    int64_t* indices);
  // One set's gradient for each entry of the broadcast batch.
  void (*box_gradient)(const BoxShape&, BoxOptions, bool of_first, const T* boxes1, const T* boxes2,
                       const T* dy, T* gradient);
};

struct Isa {
  const char* name;
  Kernels<float> float32;
  Kernels<double> float64;

  template <class T>
  const Kernels<T>& kernels() const {
    if constexpr (std::is_same_v<T, float>) {
      return float32;
    } else {
      return float64;
    }
  }
};

extern const Isa kAvx512, kAvx2, kBaseline;

// Those that this machine can run, widest first.
std::vector<const Isa*> supported_isas();

// The widest, unless PADDLE_EXT_CPU_ISA or cap_isa says otherwise.
const Isa& active_isa();

// Selects the widest supported instruction set that is no wider than `name`. Throws BadArgument.
void cap_isa(const std::string& name);

// As an inline variable, the choice is shared with any second copy of this library in the process.
inline std::atomic<const Isa*> chosen_isa{nullptr};

}  // namespace paddle_ext::cpu
