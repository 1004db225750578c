// Argument checks for both back ends. Each struct holds checked, contiguous tensors for as long as the
// pointers that it hands out are in use.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

#include "common/tensor.h"
#include "rasterize/arguments.h"

namespace gsst::rasterize {

using OptionalTensor = std::optional<Tensor>;

constexpr int64_t kMaxIndex = std::numeric_limits<int32_t>::max();

inline void check_real(const Checker& check, const char* name, const Tensor& tensor, const Shape& shape,
                       bool allow_double) {
  if (allow_double) return check(name, tensor, shape, {ScalarType::Float, ScalarType::Double});
  check(name, tensor, shape, {ScalarType::Float});
}

inline void check_image_size(const Checker& check, int64_t width, int64_t height) {
  if (width >= 1 && height >= 1 && width <= kMaxImageSide && height <= kMaxImageSide) return;
  check.reject("width and height", "be from 1 to " + std::to_string(kMaxImageSide),
               describe({width, height}));
}

inline void check_background(const Tensor& background, const Tensor& like, int64_t cameras,
                             int64_t channels) {
  const Shape shape = background.dim() < 2 ? Shape{channels} : Shape{cameras, channels};
  Checker("rasterize", like)("background", background, shape, {like.scalar_type()});
}

// Groups of features are blended apart, and the absolute values of their shares would not add up.
inline void check_absgrad_channels(const Checker& check, int64_t channels) {
  if (group_count(int(channels)) == 1) return;
  check.reject("colors", "have at most " + std::to_string(kWideGroup - 1) + " channels with absgrad",
               std::to_string(channels) + ". Render the others in a second call");
}

// `last` is the enumeration's last member.
template <class Enum>
Enum checked_choice(const Checker& check, const char* name, int64_t value, Enum last) {
  if (value < 0 || value > int64_t(last))
    check.reject(name, "be from 0 to " + std::to_string(int(last)), std::to_string(value));
  return Enum(value);
}

// The tensors of a scene, in the order of the operators' arguments.
enum SceneInput {
  kMeans,
  kQuats,
  kScales,
  kCovars,
  kOpacities,
  kColors,
  kShRest,
  kViewmats,
  kKs,
  kSceneInputs
};

struct SceneTensors {
  Tensor means;
  OptionalTensor quats, scales, covars;
  Tensor opacities, colors;
  OptionalTensor sh_rest;
  Tensor viewmats, Ks;
  OptionalTensor screen_offsets;
  int64_t width, height;
  std::optional<int64_t> sh_degree;
  bool raw, inverse_depth, antialiased;
  double eps2d;
  std::string camera_model;
  double near = 0;  // these three only cull, so the backward pass leaves them out
  std::optional<double> far = std::nullopt;
  double radius_clip = 0;

  int64_t count() const { return means.size(0); }
  int64_t cameras() const { return viewmats.size(0); }
  int channels() const { return int(colors.size(colors.dim() - 1)); }
  Shape records_shape() const { return {cameras(), count(), record_size(channels())}; }

  void check_and_pack(bool allow_double) {
    const Checker check("rasterize", means);
    check_real(check, "means", means, {kAnySize, 3}, allow_double);
    const auto take = [&](const char* name, Tensor& tensor, const Shape& shape) {
      check(name, tensor, shape, {means.scalar_type()});
      tensor = contiguous(tensor);
    };
    means = contiguous(means);
    if (covars ? quats || scales : !quats || !scales)
      check.reject("either covars, or quats and scales,", "be given", covars ? "both" : "neither");
    if (quats) take("quats", *quats, {count(), 4});
    if (scales) take("scales", *scales, {count(), 3});
    if (covars) take("covars", *covars, covars->dim() > 2 ? Shape{count(), 3, 3} : Shape{count(), 6});
    take("opacities", opacities, {count()});
    if (sh_rest) take("sh_rest", *sh_rest, {count(), kAnySize, 3});
    const bool harmonics = colors.dim() > 2 || sh_rest || sh_degree;
    take("colors", colors, harmonics ? Shape{count(), sh_rest ? 1 : kAnySize, 3} : Shape{count(), kAnySize});
    take("viewmats", viewmats, {kAnySize, 4, 4});
    take("Ks", Ks, {cameras(), 3, 3});
    if (screen_offsets) take("screen_offsets", *screen_offsets, {cameras(), count(), 2});
    if (harmonics) settle_degree(check);
    check_image_size(check, width, height);
    if (!(near >= 0)) check.reject("near", "be zero or more", std::to_string(near));
    if (far && !(*far >= near)) check.reject("far", "be no less than near", std::to_string(*far));
    if (!(eps2d >= 0 && std::isfinite(eps2d)))
      check.reject("eps2d", "be finite, and zero or more", std::to_string(eps2d));
    if (!(radius_clip >= 0)) check.reject("radius_clip", "be zero or more", std::to_string(radius_clip));
    if (!model()) check.reject("camera_model", "be pinhole, ortho or fisheye", camera_model);
    if (cameras() * count() >= kMaxIndex) {
      check.reject("cameras times Gaussians", "be under 2^31 in one call",
                   std::to_string(cameras() * count()));
    }
  }

  template <class T>
  Scene<T> pointers() const {
    const int color_stride = int(colors.size(1) * (sh_degree ? 3 : 1));
    const T* first_color = input<T>(colors);
    const T* rest = sh_rest ? input<T>(sh_rest) : first_color && sh_degree ? first_color + 3 : nullptr;
    return {input<T>(means),
            input<T>(quats),
            input<T>(scales),
            input<T>(opacities),
            input<T>(covars),
            first_color,
            rest,
            input<T>(viewmats),
            input<T>(Ks),
            input<T>(screen_offsets),
            count(),
            int(cameras()),
            int(width),
            int(height),
            channels(),
            color_stride,
            sh_rest ? int(sh_rest->size(1) * 3) : color_stride,
            covars && covars->dim() > 2 ? 9 : 6,
            int(sh_degree.value_or(-1)),
            raw,
            inverse_depth,
            antialiased,
            *model(),
            T(eps2d),
            T(near),
            T(std::min<double>(far.value_or(INFINITY), std::numeric_limits<T>::max())),
            T(radius_clip)};
  }

 private:
  std::optional<CameraModel> model() const {
    if (camera_model == "pinhole") return CameraModel::pinhole;
    if (camera_model == "ortho") return CameraModel::ortho;
    if (camera_model == "fisheye") return CameraModel::fisheye;
    return std::nullopt;
  }

  void settle_degree(const Checker& check) {
    const int64_t coefficients = colors.size(1) + (sh_rest ? sh_rest->size(1) : 0);
    const int64_t stored = int64_t(std::sqrt(double(coefficients))) - 1;
    if (stored < 0 || stored > kMaxShDegree || (stored + 1) * (stored + 1) != coefficients) {
      check.reject("colors", "hold 1, 4, 9, 16 or 25 harmonics", std::to_string(coefficients));
    }
    if (!sh_degree) sh_degree = stored;
    if (*sh_degree < 0 || *sh_degree > stored) {
      check.reject("sh_degree", "be from 0 to " + std::to_string(stored), std::to_string(*sh_degree));
    }
  }
};

struct RecordTensor {
  Tensor values;
  TileGrid grid;

  RecordTensor(const Tensor& records, int64_t width, int64_t height, int tile_size, bool allow_double)
      : values(contiguous(records)), grid(tile_size, int(width), int(height)) {
    const Checker check("rasterize", records);
    check_real(check, "records", records, {kAnySize, kAnySize, kAnySize}, allow_double);
    check_image_size(check, width, height);
    if (records.size(2) < record_size(0) || records.size(2) % kNarrowGroup != 0) {
      check.reject("records", "come from projection", "shape " + describe(shape_of(records)));
    }
    if (tiles() >= kMaxIndex) check.reject("all images", "have under 2^31 tiles", std::to_string(tiles()));
  }

  int64_t tiles() const { return values.size(0) * grid.per_camera(); }

  template <class T>
  Records<T> pointers() const {
    return {input<T>(values), values.size(1), int(values.size(0)), int(values.size(2))};
  }
};

}  // namespace gsst::rasterize
