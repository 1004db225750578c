#include "maths/packs.h"

#include "common/cpu/simd.h"

using namespace gsst;

static Pack result_of(Function function, Pack x) {
  switch (function) {
    case Function::exp2:
      return fast_exp2(x);
    case Function::exp:
      return exp(x);
    case Function::log:
      return log(x);
    case Function::atan:
      return atan(x);
    case Function::ceil:
      return ceil(x);
    case Function::sqrt:
      return sqrt(x);
    case Function::abs:
      return abs(x);
    case Function::reciprocal:
      return fast_reciprocal(x);
    case Function::clamp_to_unit:
      return clamp(x, Pack(0.f), Pack(1.f));
    case Function::is_positive:
      return select(x > 0.f, Pack(1.f), Pack(0.f));
    case Function::any_positive:
      return float(any(x > 0.f));
    default:
      return Lanes<float>::sum(x);
  }
}

template <>
int apply_to_packs<kSimdLevel>(Function function, float* values, int count) {
  for (float* pack = values; pack < values + count; pack += kLanes) {
    Lanes<float>::store(pack, result_of(function, Lanes<float>::load(pack)));
  }
  return kLanes;
}
