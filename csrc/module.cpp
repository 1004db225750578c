// `gsst._build`: facts about this build, and the constants that C++ owns. It does not use torch.
#include <pybind11/pybind11.h>

#include "common/cpu/dispatch.h"
#include "rasterize/conventions.h"

PYBIND11_MODULE(_build, module) {
  module.attr("cuda_architectures") = GSST_CUDA_ARCHITECTURES;  // empty in a CPU-only build
  module.attr("cuda_toolkit") = GSST_CUDA_TOOLKIT;
  module.attr("simd_level") = gsst::kSimdLevelNames[int(gsst::simd_level())];
  module.def("record_size", [](int channels) { return gsst::rasterize::record_size(channels); });

  using namespace gsst::rasterize;
  using namespace pybind11::literals;
  module.attr("record_fields") =
      pybind11::dict("x"_a = int(kX), "row_precision"_a = int(kRowPrecision), "shear"_a = int(kShear),
                     "column_precision"_a = int(kColumnPrecision), "log_opacity"_a = int(kLogOpacity),
                     "z"_a = int(kZ), "absolute_x"_a = int(kAbsoluteX));
  module.attr("details") = pybind11::dict("none"_a = int(Details::none), "boxes"_a = int(Details::boxes),
                                          "circles"_a = int(Details::circles));
  module.attr("layouts") = pybind11::dict("separate"_a = int(Layout::separate),
                                          "joined"_a = int(Layout::joined), "planar"_a = int(Layout::planar));
}
