// The two public operators, and the stages of which composite.cpp and gsst/ops/rasterize.py make them. Sizes
// are SymInt, so that one compiled graph serves them all; the kernels receive plain integers.
#include "common/tensor.h"

STABLE_TORCH_LIBRARY_FRAGMENT(gsst, library) {
  const std::string arguments =
      "(Tensor means, Tensor? quats, Tensor? scales, Tensor opacities, Tensor colors, Tensor viewmats, "
      "Tensor Ks, SymInt width, SymInt height, Tensor? background=None, Tensor? screen_offsets=None, "
      "int? sh_degree=None, bool inverse_depth=False, bool antialiased=False, float near=0.01, "
      "bool raw=False, Tensor? sh_rest=None, Tensor? covars=None, float? far=None, float eps2d=0.3, "
      "float radius_clip=0.0, str camera_model='pinhole', Tensor? absgrad=None)";
  library.def(("rasterize" + arguments + " -> (Tensor, Tensor, Tensor)").c_str());
  library.def(("rasterize_with_details" + arguments + " -> (Tensor, Tensor, Tensor, Tensor, Tensor, Tensor)")
                  .c_str());

  library.def(
      "_project(Tensor means, Tensor? quats, Tensor? scales, Tensor? covars, Tensor opacities, "
      "Tensor colors, Tensor? sh_rest, Tensor viewmats, Tensor Ks, Tensor? screen_offsets, SymInt width, "
      "SymInt height, int? sh_degree, bool raw, bool inverse_depth, bool antialiased, float eps2d, "
      "str camera_model, float near, float? far, float radius_clip, int details) "
      "-> (Tensor, Tensor, Tensor, Tensor)");
  library.def(
      "_project_backward(Tensor records, Tensor grad_records, Tensor? grad_centers, Tensor? grad_depths, "
      "int wanted, Tensor means, Tensor? quats, Tensor? scales, Tensor? covars, Tensor opacities, "
      "Tensor colors, Tensor? sh_rest, Tensor viewmats, Tensor Ks, SymInt width, SymInt height, "
      "int? sh_degree, bool raw, bool inverse_depth, bool antialiased, float eps2d, str camera_model) "
      "-> Tensor[]");
  library.def("_bin(Tensor records, SymInt width, SymInt height, int? capacity=None) -> (Tensor, Tensor)");
  library.def(
      "_blend(Tensor records, Tensor? background, Tensor? centers, Tensor? absgrad, Tensor? start_of_tile, "
      "Tensor? record_of_pair, SymInt width, SymInt height, int channels, int layout) "
      "-> (Tensor, Tensor, Tensor, Tensor, Tensor)");
  library.def(
      "_blend_backward(Tensor? grad_color, Tensor? grad_depth, Tensor? grad_alpha, Tensor transmittance, "
      "Tensor ends, Tensor records, Tensor? background, Tensor? start_of_tile, Tensor? record_of_pair, "
      "SymInt width, SymInt height, int channels, int layout, bool absolute, bool to_geometry, "
      "bool to_color) -> Tensor");
}
