// The public operators for programs with no Python: projection, then blending, on the tensors' device.
// They have no backward pass. gsst/ops/rasterize.py replaces them with versions that do.
#include <array>

#include "rasterize/checks.h"

namespace gsst::rasterize {
namespace {

template <class... Arguments>
auto dispatch(const char* name, const Arguments&... arguments) {
  std::array<StableIValue, sizeof...(Arguments)> stack{torch::stable::detail::from(arguments)...};
  TORCH_ERROR_CODE_CHECK(torch_call_dispatcher(name, "", stack.data(), TORCH_ABI_VERSION));
  return stack;
}

template <size_t kCount, class Stack>
std::array<Tensor, kCount> take_tensors(const Stack& stack) {
  std::array<Tensor, kCount> tensors;
  for (size_t i = 0; i < kCount; ++i) tensors[i] = torch::stable::detail::to<Tensor>(stack[i]);
  return tensors;
}

// The stable ABI cannot read requires_grad, but a view is a leaf unless autograd has recorded it.
bool is_recorded(const Tensor& tensor) {
  return !torch::stable::detail::to<bool>(dispatch("aten::is_leaf", torch::stable::unsqueeze(tensor, 0))[0]);
}

template <Details kDetails>
using Results = std::conditional_t<kDetails == Details::none, std::tuple<Tensor, Tensor, Tensor>,
                                   std::tuple<Tensor, Tensor, Tensor, Tensor, Tensor, Tensor>>;

template <Details kDetails>
Results<kDetails> render(Tensor means, OptionalTensor quats, OptionalTensor scales, Tensor opacities,
                         Tensor colors, Tensor viewmats, Tensor Ks, int64_t width, int64_t height,
                         OptionalTensor background, OptionalTensor screen_offsets,
                         std::optional<int64_t> sh_degree, bool inverse_depth, bool antialiased, double near,
                         bool raw, OptionalTensor sh_rest, OptionalTensor covars, std::optional<double> far,
                         double eps2d, double radius_clip, std::string camera_model, OptionalTensor absgrad) {
  const OptionalTensor inputs[] = {means,   quats,    scales, covars,     opacities,      colors,
                                   sh_rest, viewmats, Ks,     background, screen_offsets, absgrad};
  for (const OptionalTensor& input : inputs) {
    require(!input || !is_recorded(*input),
            "gsst::rasterize: it has a backward pass only in Python, after `import gsst`. Detach its "
            "arguments, or call it under torch::NoGradGuard.");
  }
  // Checked here as well as in the stages, because the dispatcher's C interface can lose their messages.
  SceneTensors scene{means, quats,          scales, covars, opacities,  colors, sh_rest,       viewmats,
                     Ks,    screen_offsets, width,  height, sh_degree,  raw,    inverse_depth, antialiased,
                     eps2d, camera_model,   near,   far,    radius_clip};
  scene.check_and_pack(means.is_cpu());
  if (background) check_background(*background, means, scene.cameras(), scene.channels());

  const auto [records, radii, centers, depths] =
      take_tensors<4>(dispatch("gsst::_project", means, quats, scales, covars, opacities, colors, sh_rest,
                               viewmats, Ks, screen_offsets, width, height, sh_degree, raw, inverse_depth,
                               antialiased, eps2d, camera_model, near, far, radius_clip, int64_t(kDetails)));
  const OptionalTensor none;
  const auto images =
      take_tensors<5>(dispatch("gsst::_blend", records, background, none, none, none, none, width, height,
                               int64_t(scene.channels()), int64_t(Layout::separate)));
  if constexpr (kDetails == Details::none) {
    return {images[0], images[1], images[2]};
  } else {
    return {images[0], images[1], images[2], radii, centers, depths};
  }
}

}  // namespace

STABLE_TORCH_LIBRARY_IMPL(gsst, CompositeImplicitAutograd, library) {
  library.impl("rasterize", TORCH_BOX(&render<Details::none>));
  library.impl("rasterize_with_details", TORCH_BOX(&render<Details::boxes>));
}

}  // namespace gsst::rasterize
