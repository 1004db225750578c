// The rasterizer's private operators, written once over a `Backend` that runs their stages:
//   Backend(name, tensor)          lives for one operator call
//   kTileSize, kAllowDouble, kExtraStarts (the values in start_of_tile beyond one for each tile)
//   project, project_backward, bin, blend, blend_backward
#pragma once

#include "rasterize/checks.h"

namespace gsst::rasterize {

// start_of_tile, whose last value is the number of pairs, and record_of_pair.
using TileLists = std::tuple<Tensor, Tensor>;

template <class Backend>
struct Operators {
  template <class Body>
  static auto with_real_type(const Tensor& tensor, const Body& body) {
    if constexpr (Backend::kAllowDouble) {
      if (tensor.scalar_type() == ScalarType::Double) return body(double());
    }
    return body(float());
  }

  static Tensor project(Tensor means, Tensor quats, Tensor scales, Tensor opacities, Tensor colors,
                        OptionalTensor sh_rest, Tensor viewmats, Tensor Ks, OptionalTensor screen_offsets,
                        int64_t width, int64_t height, std::optional<int64_t> sh_degree, bool raw,
                        bool inverse_depth, bool antialiased, double near) {
    SceneTensors scene{means,          quats, scales, opacities, colors, sh_rest,       viewmats,    Ks,
                       screen_offsets, width, height, sh_degree, raw,    inverse_depth, antialiased, near};
    scene.check_and_pack(Backend::kAllowDouble);
    const Backend backend("gsst::project", means);
    const Tensor records = empty(means, scene.records_shape());
    if (records.numel() == 0) return records;
    with_real_type(means, [&](auto real) {
      using T = decltype(real);
      backend.project(scene.pointers<T>(), output<T>(records));
    });
    return records;
  }

  // Bit i of `wanted` asks for the gradient of SceneInput i. Returns those gradients, in order.
  static std::vector<Tensor> project_backward(Tensor records, Tensor grad_records, int64_t wanted,
                                              Tensor means, Tensor quats, Tensor scales, Tensor opacities,
                                              Tensor colors, OptionalTensor sh_rest, Tensor viewmats,
                                              Tensor Ks, int64_t width, int64_t height,
                                              std::optional<int64_t> sh_degree, bool raw, bool inverse_depth,
                                              bool antialiased) {
    SceneTensors scene{means,        quats, scales, opacities, colors, sh_rest,       viewmats,    Ks,
                       std::nullopt, width, height, sh_degree, raw,    inverse_depth, antialiased, 0};
    scene.check_and_pack(Backend::kAllowDouble);
    const Checker check("rasterize", means);
    check("records", records, scene.records_shape(), {means.scalar_type()});
    check("grad_records", grad_records, scene.records_shape(), {means.scalar_type()});
    const Backend backend("gsst::project_backward", means);
    records = contiguous(records), grad_records = contiguous(grad_records);

    const OptionalTensor inputs[] = {means, quats, scales, opacities, colors, sh_rest, viewmats, Ks};
    const int64_t either_camera = 1 << kViewmats | 1 << kKs;
    const int64_t computed = wanted & either_camera ? wanted | either_camera : wanted;
    OptionalTensor grads[kSceneInputs];
    std::vector<Tensor> results;
    for (int i = 0; i < kSceneInputs; ++i) {
      if (!(computed >> i & 1) || !inputs[i]) continue;
      const bool overwritten = i < kViewmats && records.numel() > 0;
      grads[i] = overwritten ? empty(means, shape_of(*inputs[i])) : zeros(means, shape_of(*inputs[i]));
      if (wanted >> i & 1) results.push_back(*grads[i]);
    }
    if (records.numel() == 0) return results;
    with_real_type(means, [&](auto real) {
      using T = decltype(real);
      const auto at = [&](SceneInput i) { return grads[i] ? output<T>(*grads[i]) : nullptr; };
      const SceneGradients<T> pointers{at(kMeans),  at(kQuats),  at(kScales),   at(kOpacities),
                                       at(kColors), at(kShRest), at(kViewmats), at(kKs)};
      backend.project_backward(scene.pointers<T>(), input<T>(records), input<T>(grad_records), pointers);
    });
    return results;
  }

  // `capacity` is a guess at the number of pairs, which spares a GPU a wait. No guess changes the images.
  static TileLists bin(Tensor records, int64_t width, int64_t height, std::optional<int64_t> capacity) {
    const RecordTensor checked(records, width, height, Backend::kTileSize, Backend::kAllowDouble);
    require(capacity.value_or(1) > 0, "gsst::rasterize: expected a capacity above zero");
    const Backend backend("gsst::bin", records);
    if (records.numel() == 0) {
      return {zeros(records, {checked.tiles() + Backend::kExtraStarts}, ScalarType::Long),
              empty(records, {0}, ScalarType::Int)};
    }
    return with_real_type(records, [&](auto real) {
      return backend.bin(checked.pointers<decltype(real)>(), checked.grid, records, capacity);
    });
  }

  // The inputs that both blending passes share. Tile lists that the caller left out are made here.
  struct BlendTensors {
    RecordTensor records;
    OptionalTensor background;
    Tensor start_of_tile, record_of_pair;
    int width, height, channels;

    BlendTensors(const Tensor& values, const OptionalTensor& backdrop, const OptionalTensor& starts,
                 const OptionalTensor& pairs, int64_t width, int64_t height, int64_t channels)
        : records(values, width, height, Backend::kTileSize, Backend::kAllowDouble),
          background(contiguous(backdrop)),
          width(int(width)),
          height(int(height)),
          channels(int(channels)) {
      const Checker check("rasterize", values);
      check("records", values, {kAnySize, kAnySize, record_size(int(channels))}, {values.scalar_type()});
      if (background) check("background", *background, {channels}, {values.scalar_type()});
      std::tie(start_of_tile, record_of_pair) =
          starts && pairs ? TileLists{*starts, *pairs} : bin(values, width, height, std::nullopt);
      check("start_of_tile", start_of_tile, {records.tiles() + Backend::kExtraStarts}, {ScalarType::Long});
      check("record_of_pair", record_of_pair, {kAnySize}, {ScalarType::Int});
      start_of_tile = contiguous(start_of_tile), record_of_pair = contiguous(record_of_pair);
    }

    Shape plane_shape() const { return {records.values.size(0), height, width}; }
    Shape color_shape() const { return {records.values.size(0), height, width, channels}; }

    template <class T>
    Blend<T> pointers() const {
      return {records.pointers<T>(),
              records.grid,
              input<int64_t>(start_of_tile),
              input<int32_t>(record_of_pair),
              input<T>(background),
              width,
              height,
              channels};
    }
  };

  static std::tuple<Tensor, Tensor, Tensor, Tensor, Tensor> blend(Tensor records, OptionalTensor background,
                                                                  OptionalTensor start_of_tile,
                                                                  OptionalTensor record_of_pair,
                                                                  int64_t width, int64_t height,
                                                                  int64_t channels) {
    const BlendTensors inputs(records, background, start_of_tile, record_of_pair, width, height, channels);
    const Backend backend("gsst::blend", records);
    const Shape plane = inputs.plane_shape();
    const Tensor color = empty(records, inputs.color_shape()), depth = empty(records, plane),
                 alpha = empty(records, plane), transmittance = empty(records, plane),
                 ends = empty(records, plane, ScalarType::Int);
    if (ends.numel() > 0) {
      with_real_type(records, [&](auto real) {
        using T = decltype(real);
        backend.blend(inputs.template pointers<T>(),
                      Images<T>{output<T>(color), output<T>(depth), output<T>(alpha),
                                output<T>(transmittance), output<int32_t>(ends)});
      });
    }
    return {color, depth, alpha, transmittance, ends};
  }

  static Tensor blend_backward(OptionalTensor grad_color, OptionalTensor grad_depth,
                               OptionalTensor grad_alpha, Tensor transmittance, Tensor ends, Tensor records,
                               OptionalTensor background, OptionalTensor start_of_tile,
                               OptionalTensor record_of_pair, int64_t width, int64_t height, int64_t channels,
                               bool to_geometry, bool to_color) {
    const BlendTensors inputs(records, background, start_of_tile, record_of_pair, width, height, channels);
    const Checker check("rasterize", records);
    const ScalarType dtype = records.scalar_type();
    if (grad_color) check("grad_color", *grad_color, inputs.color_shape(), {dtype});
    if (grad_depth) check("grad_depth", *grad_depth, inputs.plane_shape(), {dtype});
    if (grad_alpha) check("grad_alpha", *grad_alpha, inputs.plane_shape(), {dtype});
    check("transmittance", transmittance, inputs.plane_shape(), {dtype});
    check("ends", ends, inputs.plane_shape(), {ScalarType::Int});
    const Backend backend("gsst::blend_backward", records);
    grad_color = contiguous(grad_color), grad_depth = contiguous(grad_depth),
    grad_alpha = contiguous(grad_alpha);
    transmittance = contiguous(transmittance), ends = contiguous(ends);
    const Tensor grad_records = zeros(records, shape_of(records));
    if (records.numel() == 0) return grad_records;
    with_real_type(records, [&](auto real) {
      using T = decltype(real);
      backend.blend_backward(
          inputs.template pointers<T>(),
          ImageGradients<T>{input<T>(grad_color), input<T>(grad_depth), input<T>(grad_alpha),
                            input<T>(transmittance), input<int32_t>(ends), output<T>(grad_records),
                            to_geometry, to_color});
    });
    return grad_records;
  }

  template <class Library>
  static void register_in(Library& library) {
    library.impl("_project", TORCH_BOX(&project));
    library.impl("_project_backward", TORCH_BOX(&project_backward));
    library.impl("_bin", TORCH_BOX(&bin));
    library.impl("_blend", TORCH_BOX(&blend));
    library.impl("_blend_backward", TORCH_BOX(&blend_backward));
  }
};

}  // namespace gsst::rasterize
