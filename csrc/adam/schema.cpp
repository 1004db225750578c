#include "common/tensor.h"

STABLE_TORCH_LIBRARY_FRAGMENT(gsst, library) {
  library.def(
      "adam_step(Tensor(a!) parameter, Tensor gradient, Tensor(b!) mean, Tensor(c!) square, Tensor? anchor, "
      "Tensor(d!)? distance, Tensor? row_rates, SymInt step, float rate, float beta1=0.9, "
      "float beta2=0.999, float eps=1e-15, float drift=0.0, float pull=0.0) -> ()");
}
