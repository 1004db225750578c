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

  // Returns the records, then the radii, centres and depths, which are empty unless `details` asks for them.
  static std::tuple<Tensor, Tensor, Tensor, Tensor> project(
      Tensor means, OptionalTensor quats, OptionalTensor scales, OptionalTensor covars, Tensor opacities,
      Tensor colors, OptionalTensor sh_rest, Tensor viewmats, Tensor Ks, OptionalTensor screen_offsets,
      int64_t width, int64_t height, std::optional<int64_t> sh_degree, bool raw, bool inverse_depth,
      bool antialiased, double eps2d, std::string camera_model, double near, std::optional<double> far,
      double radius_clip, int64_t details) {
    SceneTensors scene{means, quats,          scales, covars, opacities,  colors, sh_rest,       viewmats,
                       Ks,    screen_offsets, width,  height, sh_degree,  raw,    inverse_depth, antialiased,
                       eps2d, camera_model,   near,   far,    radius_clip};
    scene.check_and_pack(Backend::kAllowDouble);
    const Details kind = checked_choice(Checker("rasterize", means), "details", details, Details::circles);
    const Backend backend("gsst::project", means);
    const bool boxes = kind == Details::boxes, circles = kind == Details::circles;
    const Shape nothing{0}, singles{scene.cameras(), scene.count()}, pairs{scene.cameras(), scene.count(), 2};
    const Tensor records = empty(means, scene.records_shape());
    const Tensor radii = empty(means, boxes ? pairs : circles ? singles : nothing, ScalarType::Int);
    const Tensor centers = empty(means, boxes ? pairs : nothing),
                 depths = empty(means, boxes ? singles : nothing);
    if (records.numel() > 0) {
      with_real_type(means, [&](auto real) {
        using T = decltype(real);
        int32_t* const sizes = output<int32_t>(radii);
        backend.project(scene.pointers<T>(), output<T>(records),
                        DetailArrays<T>{boxes ? sizes : nullptr, circles ? sizes : nullptr,
                                        output<T>(centers), output<T>(depths)});
      });
    }
    return {records, radii, centers, depths};
  }

  // Bit i of `wanted` asks for the gradient of SceneInput i. Returns those gradients, in order.
  static std::vector<Tensor> project_backward(Tensor records, Tensor grad_records,
                                              OptionalTensor grad_centers, OptionalTensor grad_depths,
                                              int64_t wanted, Tensor means, OptionalTensor quats,
                                              OptionalTensor scales, OptionalTensor covars, Tensor opacities,
                                              Tensor colors, OptionalTensor sh_rest, Tensor viewmats,
                                              Tensor Ks, int64_t width, int64_t height,
                                              std::optional<int64_t> sh_degree, bool raw, bool inverse_depth,
                                              bool antialiased, double eps2d, std::string camera_model) {
    SceneTensors scene{means,         quats,       scales,       covars,      opacities, colors,    sh_rest,
                       viewmats,      Ks,          std::nullopt, width,       height,    sh_degree, raw,
                       inverse_depth, antialiased, eps2d,        camera_model};
    scene.check_and_pack(Backend::kAllowDouble);
    const Checker check("rasterize", means);
    const ScalarType dtype = means.scalar_type();
    check("records", records, scene.records_shape(), {dtype});
    check("grad_records", grad_records, scene.records_shape(), {dtype});
    if (grad_centers) check("grad_centers", *grad_centers, {scene.cameras(), scene.count(), 2}, {dtype});
    if (grad_depths) check("grad_depths", *grad_depths, {scene.cameras(), scene.count()}, {dtype});
    const Backend backend("gsst::project_backward", means);
    records = contiguous(records), grad_records = contiguous(grad_records);
    grad_centers = contiguous(grad_centers), grad_depths = contiguous(grad_depths);

    const OptionalTensor inputs[] = {means, quats, scales, covars, opacities, colors, sh_rest, viewmats, Ks};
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
      const SceneGradients<T> pointers{at(kMeans),  at(kQuats),  at(kScales),   at(kCovars), at(kOpacities),
                                       at(kColors), at(kShRest), at(kViewmats), at(kKs)};
      const RecordGradients<T> upstream{input<T>(grad_records), input<T>(grad_centers),
                                        input<T>(grad_depths)};
      backend.project_backward(scene.pointers<T>(), input<T>(records), upstream, pointers);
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
    Layout layout;

    BlendTensors(const Tensor& values, const OptionalTensor& backdrop, const OptionalTensor& starts,
                 const OptionalTensor& pairs, int64_t width, int64_t height, int64_t channels,
                 int64_t arrangement)
        : records(values, width, height, Backend::kTileSize, Backend::kAllowDouble),
          background(contiguous(backdrop)),
          width(int(width)),
          height(int(height)),
          channels(int(channels)) {
      const Checker check("rasterize", values);
      check("records", values, {kAnySize, kAnySize, record_size(int(channels))}, {values.scalar_type()});
      layout = checked_choice(check, "layout", arrangement, Layout::planar);
      if (background) check_background(*background, values, values.size(0), channels);
      std::tie(start_of_tile, record_of_pair) =
          starts && pairs ? TileLists{*starts, *pairs} : bin(values, width, height, std::nullopt);
      check("start_of_tile", start_of_tile, {records.tiles() + Backend::kExtraStarts}, {ScalarType::Long});
      check("record_of_pair", record_of_pair, {kAnySize}, {ScalarType::Int});
      start_of_tile = contiguous(start_of_tile), record_of_pair = contiguous(record_of_pair);
    }

    Shape plane_shape() const { return {records.values.size(0), height, width}; }
    Shape depth_shape() const { return layout == Layout::joined ? Shape{0} : plane_shape(); }
    Shape color_shape() const {
      if (layout == Layout::planar) return {channels, records.values.size(0), height, width};
      return {records.values.size(0), height, width, color_stride()};
    }

    int color_stride() const { return layout == Layout::planar ? 1 : channels + (layout == Layout::joined); }

    // Where the first pixel's depth, or its gradient, is.
    template <class T>
    T* depth_in(T* color, T* depth) const {
      return layout != Layout::joined ? depth : color ? color + channels : nullptr;
    }

    template <class T>
    Blend<T> pointers() const {
      return {records.pointers<T>(),
              records.grid,
              input<int64_t>(start_of_tile),
              input<int32_t>(record_of_pair),
              input<T>(background),
              background && background->dim() == 2 ? channels : 0,
              width,
              height,
              channels,
              color_stride(),
              layout == Layout::joined ? color_stride() : 1,
              layout == Layout::planar ? records.values.size(0) * height * width : 1};
    }
  };

  // `centers` and `absgrad` are not read. They are there for autograd to send gradients to.
  static std::tuple<Tensor, Tensor, Tensor, Tensor, Tensor> blend(
      Tensor records, OptionalTensor background, OptionalTensor centers, OptionalTensor absgrad,
      OptionalTensor start_of_tile, OptionalTensor record_of_pair, int64_t width, int64_t height,
      int64_t channels, int64_t layout) {
    const BlendTensors inputs(records, background, start_of_tile, record_of_pair, width, height, channels,
                              layout);
    const Checker check("rasterize", records);
    const Shape pairs{records.size(0), records.size(1), 2};
    if (centers) check("centers", *centers, pairs, {records.scalar_type()});
    if (absgrad)
      check("absgrad", *absgrad, pairs, {records.scalar_type()}), check_absgrad_channels(check, channels);
    const Backend backend("gsst::blend", records);
    const Shape plane = inputs.plane_shape();
    const Tensor color = empty(records, inputs.color_shape()), depth = empty(records, inputs.depth_shape()),
                 alpha = empty(records, plane), transmittance = empty(records, plane),
                 ends = empty(records, plane, ScalarType::Int);
    if (ends.numel() > 0) {
      with_real_type(records, [&](auto real) {
        using T = decltype(real);
        backend.blend(inputs.template pointers<T>(),
                      Images<T>{output<T>(color), inputs.depth_in(output<T>(color), output<T>(depth)),
                                output<T>(alpha), output<T>(transmittance), output<int32_t>(ends)});
      });
    }
    return {color, depth, alpha, transmittance, ends};
  }

  static Tensor blend_backward(OptionalTensor grad_color, OptionalTensor grad_depth,
                               OptionalTensor grad_alpha, Tensor transmittance, Tensor ends, Tensor records,
                               OptionalTensor background, OptionalTensor start_of_tile,
                               OptionalTensor record_of_pair, int64_t width, int64_t height, int64_t channels,
                               int64_t layout, bool absolute, bool to_geometry, bool to_color) {
    const BlendTensors inputs(records, background, start_of_tile, record_of_pair, width, height, channels,
                              layout);
    const Checker check("rasterize", records);
    if (absolute) check_absgrad_channels(check, channels);
    const ScalarType dtype = records.scalar_type();
    if (grad_color) check("grad_color", *grad_color, inputs.color_shape(), {dtype});
    if (grad_depth) check("grad_depth", *grad_depth, inputs.depth_shape(), {dtype});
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
          ImageGradients<T>{input<T>(grad_color), inputs.depth_in(input<T>(grad_color), input<T>(grad_depth)),
                            input<T>(grad_alpha), input<T>(transmittance), input<int32_t>(ends),
                            output<T>(grad_records), to_geometry, to_color, absolute});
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
