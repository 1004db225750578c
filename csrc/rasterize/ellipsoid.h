// A Gaussian's shape, its covariance along two screen axes, and the derivatives of that.
#pragma once

#include "common/vec3.h"

namespace gsst::rasterize {

// A Gaussian's orientation and size.
template <class V>
struct Frame {
  V w;  // the unit quaternion is (w, v)
  Vec3<V> v;
  V inverse_norm;
  Mat3<V> directions;  // of the principal axes
  Mat3<V> axes;        // directions times scales

  GSST_INLINE Frame(V raw_w, Vec3<V> raw_v, Vec3<V> scales) {
    inverse_norm = V(1) / sqrt(raw_w * raw_w + dot(raw_v, raw_v));
    w = raw_w * inverse_norm;
    v = raw_v * inverse_norm;
    const Vec3<V> twice = v * V(2), turn = twice * w;
    const V diagonal = V(1) - dot(twice, v);
    directions = {{diagonal, turn.z, -turn.y}, {-turn.z, diagonal, turn.x}, {turn.y, -turn.x, diagonal}};
    directions.add_outer(v, twice);
    axes = {directions.x * scales.x, directions.y * scales.y, directions.z * scales.z};
  }

  GSST_INLINE Vec3<V> scale_gradient(const Mat3<V>& grad_axes) const {
    return {dot(grad_axes.x, directions.x), dot(grad_axes.y, directions.y), dot(grad_axes.z, directions.z)};
  }

  // The gradient acts on the axes as a torque, and turning by an angle a moves q by (0, a / 2) * q.
  GSST_INLINE void quaternion_gradient(const Mat3<V>& grad_axes, V& grad_w, Vec3<V>& grad_v) const {
    const Vec3<V> torque =
        cross(axes.x, grad_axes.x) + cross(axes.y, grad_axes.y) + cross(axes.z, grad_axes.z);
    const Vec3<V> scaled = torque * (V(2) * inverse_norm);
    grad_w = -dot(scaled, v);
    grad_v = scaled * w + cross(scaled, v);
  }
};

template <class V>
struct Ellipsoid {
  Mat3<V> matrix;  // a Frame's axes, or else the covariance
  bool is_covariance;
};

// Before the low pass. Its gradient has the same form.
template <class V>
struct ScreenCovariance {
  V xx, xy, yy, determinant;
};

// An ellipsoid seen through a linear map to the screen.
template <class V>
struct Shadow {
  Vec3<V> across, down;  // the map: pixels per world unit
  Vec3<V> across_spread, down_spread;
  ScreenCovariance<V> covariance;

  GSST_INLINE Shadow(const Ellipsoid<V>& ellipsoid, Vec3<V> across, Vec3<V> down)
      : across(across),
        down(down),
        across_spread(ellipsoid.matrix.dot_each(across)),
        down_spread(ellipsoid.matrix.dot_each(down)) {
    if (ellipsoid.is_covariance) {
      const V xx = dot(across_spread, across), xy = dot(across_spread, down), yy = dot(down_spread, down);
      covariance = {xx, xy, yy, xx * yy - xy * xy};
    } else {
      // A cross product gives the determinant as a sum of squares, with no cancellation.
      const Vec3<V> normal = cross(across_spread, down_spread);
      covariance = {dot(across_spread, across_spread), dot(across_spread, down_spread),
                    dot(down_spread, down_spread), dot(normal, normal)};
    }
  }

  // Returns the gradient of the ellipsoid's matrix.
  GSST_INLINE Mat3<V> backward(const Ellipsoid<V>& ellipsoid, const ScreenCovariance<V>& grad,
                               Vec3<V>& grad_across, Vec3<V>& grad_down) const {
    Vec3<V> by_across, by_down;  // the spreads' gradients
    if (ellipsoid.is_covariance) {
      const V half_xy = V(0.5) * grad.xy - grad.determinant * covariance.xy;
      by_across = across * (grad.xx + grad.determinant * covariance.yy) + down * half_xy;
      by_down = down * (grad.yy + grad.determinant * covariance.xx) + across * half_xy;
    } else {
      const Vec3<V> by_normal = cross(across_spread, down_spread) * (V(2) * grad.determinant);
      by_across = across_spread * (V(2) * grad.xx) + down_spread * grad.xy + cross(down_spread, by_normal);
      by_down = down_spread * (V(2) * grad.yy) + across_spread * grad.xy + cross(by_normal, across_spread);
    }
    const V sides = ellipsoid.is_covariance ? V(2) : V(1);  // the map stands on both sides of a covariance
    grad_across = ellipsoid.matrix.combine(by_across) * sides;
    grad_down = ellipsoid.matrix.combine(by_down) * sides;
    Mat3<V> grad_matrix{across * by_across.x, across * by_across.y, across * by_across.z};
    grad_matrix.add_outer(by_down, down);
    return grad_matrix;
  }
};

}  // namespace gsst::rasterize
