// Renders a ring of Gaussians with gsst::rasterize from a LibTorch program, with no Python.
//
//   render GSST_FOLDER/_cpu.so ring.ppm
#include <ATen/ATen.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <dlfcn.h>

#include <fstream>
#include <iostream>

int main(int argc, char** argv) {
  // Loading the library registers its operators. For CUDA tensors, load _cuda.so after it.
  if (argc != 3 || !dlopen(argv[1], RTLD_NOW)) {
    std::cerr << (argc != 3 ? "usage: render LIBRARY OUTPUT.ppm" : dlerror()) << "\n";
    return 1;
  }
  const c10::OperatorHandle rasterize = c10::Dispatcher::singleton().findSchemaOrThrow("gsst::rasterize", "");

  const int64_t count = 12, width = 160, height = 120;
  const at::Tensor angles = at::arange(count, at::kFloat) * (2 * M_PI / count);
  const at::Tensor means = at::stack({angles.cos(), angles.sin(), at::full({count}, 4.0)}, 1);
  const at::Tensor quats = at::ones({count, 4}), scales = at::full({count, 3}, 0.15);
  const at::Tensor opacities = at::full({count}, 0.9), colors = (means / 2 + 0.5).clamp(0, 1);
  const at::Tensor viewmats = at::eye(4).unsqueeze(0);
  const at::Tensor Ks = at::tensor({150.f, 0.f, 80.f, 0.f, 150.f, 60.f, 0.f, 0.f, 1.f}).view({1, 3, 3});

  // The schema puts named arguments in their places and fills in the defaults.
  c10::Stack stack{means, quats, scales, opacities, colors, viewmats, Ks, width, height};
  rasterize.schema().checkAndNormalizeInputs(stack, {{"background", at::full({3}, 0.2)}});
  rasterize.callBoxed(stack);  // leaves colour, depth and alpha

  const at::Tensor bytes = (stack[0].toTensor() * 255).round().to(at::kByte);
  std::ofstream file(argv[2], std::ios::binary);
  file << "P6 " << width << " " << height << " 255\n";
  file.write(static_cast<const char*>(bytes.data_ptr()), bytes.numel());
  return file.flush() ? 0 : 1;
}
