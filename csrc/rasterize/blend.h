// Blending one Gaussian into one pixel (or a pack of pixels), and the derivatives of that.
#pragma once

#include "rasterize/arguments.h"

namespace gsst::rasterize {

constexpr double kLog2E = 1.4426950408889634;

// An ellipse scaled so that a sample costs one power of two.
template <class V>
struct Falloff {
  V x, y, row_weight, shear, column_weight, log2_opacity;

  template <class T>
  static GSST_INLINE Falloff of(const Ellipse<T>& ellipse) {
    return {V(ellipse.x),
            V(ellipse.y),
            V(ellipse.row_precision * T(-0.5 * kLog2E)),
            V(ellipse.shear),
            V(ellipse.column_precision * T(-0.5 * kLog2E)),
            V(ellipse.log_opacity * T(kLog2E))};
  }
};

template <class V>
struct Sample {
  V dy, sheared_dx, log2_alpha;

  GSST_INLINE Sample(const Falloff<V>& falloff, V pixel_x, V pixel_y) {
    dy = pixel_y - falloff.y;
    sheared_dx = pixel_x - falloff.x - falloff.shear * dy;
    log2_alpha =
        falloff.log2_opacity + falloff.column_weight * dy * dy + falloff.row_weight * sheared_dx * sheared_dx;
  }

  GSST_INLINE auto counts() const { return log2_alpha >= V(kLogMinAlpha * kLog2E); }
  GSST_INLINE V alpha() const { return lesser(fast_exp2(log2_alpha), V(kMaxAlpha)); }
};

template <class V, int kGroup>
struct Pixel {
  V transmittance;  // negated once the pixel has stopped
  V features[kGroup];

  // Returns where the sample was blended.
  GSST_INLINE auto blend(const Sample<V>& sample, const V* feature) {
    const V weight = sample.alpha() * transmittance, next = transmittance - weight;
    const auto counts = sample.counts();
    const auto blended = counts & (next > V(kMinTransmittance));
    const V taken = select(blended, weight, V(0));
    GSST_UNROLL
    for (int i = 0; i < kGroup; ++i) features[i] += taken * feature[i];
    transmittance = select(blended, next, select(counts, -abs(transmittance), transmittance));
    return blended;
  }
};

// Writes one finished pixel of one feature group.
template <int kGroup, class T, class Feature>
GSST_INLINE void store_pixel(const Blend<T>& blend, const Images<T>& images, int camera, int64_t pixel,
                             int group, T transmittance, int32_t end, const Feature& feature) {
  transmittance = abs(transmittance);
  GSST_UNROLL
  for (int i = 0; i < kGroup; ++i) {
    const int channel = group * kGroup + i - 1;
    if (channel < 0 || channel >= blend.channels) continue;
    images.color[blend.color_at(pixel, channel)] =
        feature(i) + transmittance * blend.background_of(camera, channel);
  }
  if (group > 0) return;
  images.depth[pixel * blend.depth_stride] = feature(0);
  images.alpha[pixel] = 1 - transmittance;
  images.transmittance[pixel] = transmittance;
  images.ends[pixel] = end;
}

// One Gaussian's gradient, summed over the pixels in hand. Its values are the ellipse's fields (with
// kGeometry), the centre's absolute gradient (with kAbsolute), then the features that need a gradient: depth
// for geometry, the others for colour.
template <class V, int kGroup, bool kGeometry, bool kColor, bool kAbsolute>
struct GradientSums {
  static_assert(kGeometry || !kAbsolute);
  static constexpr int kFirstFeature = kAbsolute ? kAbsoluteY + 1 : kGeometry ? kEllipseFields : 0;
  // In wide groups only the first holds depth, so they treat all features alike.
  static constexpr int kSkipped = kGroup == kNarrowGroup && !kGeometry ? 1 : 0;
  static constexpr int kFeatureCount = (kColor ? kGroup : 1) - kSkipped;
  static constexpr int kCount = kFirstFeature + kFeatureCount;

  V values[kCount];

  GSST_INLINE GradientSums() {
    GSST_UNROLL
    for (int i = 0; i < kCount; ++i) values[i] = V(0);
  }

  static GSST_INLINE int field_of(int value, int group) {
    return value < kFirstFeature ? value : kFeatures + group * kGroup + kSkipped + value - kFirstFeature;
  }

  // Until finish(), the ellipse's places hold moments of the gradient of log alpha.
  GSST_INLINE void add_moments(const Falloff<V>& falloff, const Sample<V>& sample, V grad_log_alpha) {
    const V by_dx = grad_log_alpha * sample.sheared_dx, by_dy = grad_log_alpha * sample.dy;
    values[kX] += by_dx;
    values[kY] += by_dy;
    values[kRowPrecision] += by_dx * sample.sheared_dx;
    values[kShear] += by_dx * sample.dy;
    values[kColumnPrecision] += by_dy * sample.dy;
    values[kLogOpacity] += grad_log_alpha;
    if constexpr (kAbsolute) {
      values[kAbsoluteX] += abs(by_dx);
      values[kAbsoluteY] += abs(by_dy * falloff.column_weight - by_dx * (falloff.shear * falloff.row_weight));
    }
  }

  GSST_INLINE void finish(const Falloff<V>& falloff) {
    if constexpr (kGeometry) {
      const V row_precision = falloff.row_weight * V(-2 / kLog2E);
      values[kX] *= row_precision;
      values[kY] = values[kY] * falloff.column_weight * V(-2 / kLog2E) - falloff.shear * values[kX];
      values[kRowPrecision] *= V(-0.5);
      values[kShear] *= row_precision;
      values[kColumnPrecision] *= V(-0.5);
      if constexpr (kAbsolute) values[kAbsoluteX] *= row_precision, values[kAbsoluteY] *= V(2 / kLog2E);
    }
  }
};

// A pixel in the backward pass, which takes Gaussians off from back to front.
template <class V, int kGroup>
struct PixelGradient {
  V transmittance;  // behind the next Gaussian to come off
  V behind;         // what everything behind it, background included, adds to the loss
  V features[kGroup];

  template <bool kGeometry, bool kColor, bool kAbsolute, class Condition>
  GSST_INLINE void unblend(const Falloff<V>& falloff, const Sample<V>& sample, Condition blended,
                           const V* feature, GradientSums<V, kGroup, kGeometry, kColor, kAbsolute>& sums) {
    using Sums = GradientSums<V, kGroup, kGeometry, kColor, kAbsolute>;
    const V alpha = select(blended, sample.alpha(), V(0)), undo = fast_reciprocal(V(1) - alpha);
    transmittance *= undo;
    const V weight = alpha * transmittance;
    GSST_UNROLL
    for (int i = 0; i < Sums::kFeatureCount; ++i) {
      sums.values[Sums::kFirstFeature + i] += weight * features[Sums::kSkipped + i];
    }
    if constexpr (kGeometry) {
      V own = features[0] * feature[0];
      GSST_UNROLL
      for (int i = 1; i < kGroup; ++i) own += features[i] * feature[i];
      own *= weight;
      sums.add_moments(falloff, sample, select(alpha < V(kMaxAlpha), own - behind * undo * alpha, V(0)));
      behind += own;
    }
  }
};

// The state with which one pixel of one feature group starts the backward pass.
template <int kGroup, class T>
GSST_INLINE PixelGradient<T, kGroup> load_pixel(const Blend<T>& blend, const ImageGradients<T>& grads,
                                                int camera, int64_t pixel, int group) {
  PixelGradient<T, kGroup> state;
  T per_transmittance = group == 0 && grads.alpha ? -grads.alpha[pixel] : T(0);
  GSST_UNROLL
  for (int i = 0; i < kGroup; ++i) {
    const int channel = group * kGroup + i - 1;
    if (channel < 0) {
      state.features[i] = grads.depth ? grads.depth[pixel * blend.depth_stride] : T(0);
    } else if (grads.color && channel < blend.channels) {
      state.features[i] = grads.color[blend.color_at(pixel, channel)];
      if (blend.background) per_transmittance += state.features[i] * blend.background_of(camera, channel);
    } else {
      state.features[i] = T(0);
    }
  }
  state.transmittance = grads.transmittance[pixel];
  state.behind = state.transmittance * per_transmittance;
  return state;
}

// Calls `body(group width, geometry, colour, absolute)` with compile-time constants for one of the backward
// variants.
template <class T, class Body>
inline void with_backward_variant(int channels, const ImageGradients<T>& grads, const Body& body) {
  using Narrow = std::integral_constant<int, kNarrowGroup>;
  using Wide = std::integral_constant<int, kWideGroup>;
  const std::true_type yes;
  const std::false_type no;
  const bool wide = group_width(channels) == kWideGroup;
  if (grads.absolute) return wide ? body(Wide(), yes, yes, yes) : body(Narrow(), yes, yes, yes);
  if (wide) return grads.to_geometry ? body(Wide(), yes, yes, no) : body(Wide(), no, yes, no);
  if (!grads.to_geometry) return body(Narrow(), no, yes, no);
  return grads.to_color ? body(Narrow(), yes, yes, no) : body(Narrow(), yes, no, no);
}

}  // namespace gsst::rasterize
