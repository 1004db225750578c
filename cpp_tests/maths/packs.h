// The functions of common/cpu/simd.h on plain arrays, so that a test built for any CPU can call each level.
#pragma once

#include "common/cpu/dispatch.h"

enum class Function {
  exp2,
  exp,
  log,
  atan,
  ceil,
  sqrt,
  abs,
  reciprocal,
  clamp_to_unit,
  is_positive,
  any_positive,
  sum
};

// Replaces each of `count` values, a multiple of 16, and returns the width of a pack. The last two
// functions give every lane its pack's result.
template <gsst::SimdLevel>
int apply_to_packs(Function function, float* values, int count);
