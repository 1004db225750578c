// The stages behind `gsst::rasterize`, which gsst/ops/rasterize.py composes. Sizes are SymInt, so that one
// compiled graph serves them all; the kernels receive plain integers.
#include "common/tensor.h"

STABLE_TORCH_LIBRARY_FRAGMENT(gsst, library) {
  library.def(
      "_project(Tensor means, Tensor quats, Tensor scales, Tensor opacities, Tensor colors, Tensor? sh_rest, "
      "Tensor viewmats, Tensor Ks, Tensor? screen_offsets, SymInt width, SymInt height, int? sh_degree, "
      "bool raw, bool inverse_depth, bool antialiased, float near) -> Tensor");
  library.def(
      "_project_backward(Tensor records, Tensor grad_records, int wanted, Tensor means, Tensor quats, "
      "Tensor scales, Tensor opacities, Tensor colors, Tensor? sh_rest, Tensor viewmats, Tensor Ks, "
      "SymInt width, SymInt height, int? sh_degree, bool raw, bool inverse_depth, bool antialiased) "
      "-> Tensor[]");
  library.def("_bin(Tensor records, SymInt width, SymInt height, int? capacity=None) -> (Tensor, Tensor)");
  library.def(
      "_blend(Tensor records, Tensor? background, Tensor? start_of_tile, Tensor? record_of_pair, "
      "SymInt width, SymInt height, int channels) -> (Tensor, Tensor, Tensor, Tensor, Tensor)");
  library.def(
      "_blend_backward(Tensor? grad_color, Tensor? grad_depth, Tensor? grad_alpha, Tensor transmittance, "
      "Tensor ends, Tensor records, Tensor? background, Tensor? start_of_tile, Tensor? record_of_pair, "
      "SymInt width, SymInt height, int channels, bool to_geometry, bool to_color) -> Tensor");
}
