// Every SIMD kernel, compiled once for each instruction set.
//
// A cpu/isa_*.cc file includes simd/prelude.h, selects its target, opens a namespace of its own,
// defines kVectorBytes, multiply_add, join_blocks and block_of there, and then includes this file.
// The files below include nothing themselves: a template defined before the target is selected
// compiles to 128-bit code, and one shared with other files could leave AVX-512 code in a function
// that they all call.
#pragma once

// clang-format off
#include "cpu/simd/vector.h"
#include "cpu/simd/transpose.h"
#include "cpu/simd/conv_tile.h"
#include "cpu/simd/conv_columns.h"
#include "cpu/simd/conv_channels.h"
#include "cpu/simd/window_block.h"
#include "cpu/simd/conv_window.h"
#include "cpu/simd/conv.h"
#include "cpu/simd/box_lanes.h"
#include "cpu/simd/boxes.h"
// clang-format on

template <class T>
constexpr Kernels<T> kKernels{conv_forward<T>, conv_backward<T>, box_similarity<T>, box_match<T>,
                              box_gradient<T>};
