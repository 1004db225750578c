// From a 3D Gaussian to its ellipse on the screen, and the derivatives of that.
#pragma once

#include "rasterize/camera.h"
#include "rasterize/ellipsoid.h"

namespace gsst::rasterize {

// The gradients that one camera gives one Gaussian.
template <class V>
struct GeometryGradient {
  Vec3<V> mean;
  Mat3<V> matrix;  // the ellipsoid's
};

template <class V>
struct Projection {
  Vec3<V> position;  // in the camera's frame
  V inverse_z;
  ScreenPoint<V> point;
  Shadow<V> shadow;
  V variance_x, variance_y, determinant;  // after the low pass
  V row_precision, shear, column_precision;

  GSST_INLINE Projection(Vec3<V> mean, const Ellipsoid<V>& ellipsoid, const Camera<V>& camera,
                         const Optics<V>& optics)
      : position(camera.rotation.dot_each(mean) + camera.translation),
        inverse_z(V(1) / position.z),
        point(optics.forward(camera, position)),
        shadow(ellipsoid, camera.rotation.combine(point.across.slope),
               camera.rotation.combine(point.down.slope)) {
    const ScreenCovariance<V>& sharp = shadow.covariance;
    variance_x = sharp.xx + optics.low_pass;
    variance_y = sharp.yy + optics.low_pass;
    determinant = sharp.determinant + optics.low_pass * (sharp.xx + variance_y);
    row_precision = variance_y / determinant;
    column_precision = V(1) / variance_y;
    shear = sharp.xy * column_precision;
  }

  // The antialiased mode dims a Gaussian by as much as the low pass spread it.
  GSST_INLINE V compensation() const {
    return greater(sqrt(shadow.covariance.determinant / determinant), V(kMinCompensation));
  }

  // Half the width or height of the box in which alpha reaches the cut-off, given that axis's variance.
  static GSST_INLINE V box_radius(V variance, V log_opacity) {
    return whole_pixels(sqrt(V(2) * (log_opacity - V(kLogMinAlpha)) * variance));
  }

  // Three standard deviations along the longest axis, which is what Inria's trainers prune by.
  GSST_INLINE V circle_radius() const {
    const V half_gap = V(0.5) * (variance_x - variance_y), xy = shadow.covariance.xy;
    const V excess = sqrt(greater(half_gap * half_gap + xy * xy, V(kMinDiscriminant)));
    return whole_pixels(V(3) * sqrt(V(0.5) * (variance_x + variance_y) + excess));
  }

  // `grad_camera` comes in as zeros.
  GSST_INLINE GeometryGradient<V> backward(Vec3<V> mean, const Ellipsoid<V>& ellipsoid,
                                           const Camera<V>& camera, const Optics<V>& optics,
                                           const Ellipse<V>& grad, V grad_z, bool antialiased,
                                           Camera<V>& grad_camera) const {
    const V inverse_determinant = V(1) / determinant;
    V grad_determinant = -grad.row_precision * row_precision * inverse_determinant, grad_sharp = V(0);
    if (antialiased) {
      const auto above_floor = compensation() > V(kMinCompensation);
      const V half = V(0.5) * grad.log_opacity;
      grad_determinant -= select(above_floor, half * inverse_determinant, V(0));
      grad_sharp = select(above_floor, half / shadow.covariance.determinant, V(0));
    }
    const V grad_xx = optics.low_pass * grad_determinant, grad_xy = grad.shear * column_precision;
    const V grad_yy = grad_xx + grad.row_precision * inverse_determinant - grad_xy * shear -
                      grad.column_precision * column_precision * column_precision;

    Vec3<V> grad_across, grad_down;
    const Mat3<V> grad_matrix = shadow.backward(
        ellipsoid, {grad_xx, grad_xy, grad_yy, grad_sharp + grad_determinant}, grad_across, grad_down);
    const ScreenPoint<V> grad_point{{grad.x, camera.rotation.dot_each(grad_across)},
                                    {grad.y, camera.rotation.dot_each(grad_down)}};
    grad_camera.cx = grad.x, grad_camera.cy = grad.y;
    grad_camera.translation = optics.backward(camera, position, grad_point, grad_camera);
    grad_camera.translation.z += grad_z;
    grad_camera.rotation.add_outer(point.across.slope, grad_across);
    grad_camera.rotation.add_outer(point.down.slope, grad_down);
    grad_camera.rotation.add_outer(grad_camera.translation, mean);
    return {camera.rotation.combine(grad_camera.translation), grad_matrix};
  }

 private:
  static GSST_INLINE V whole_pixels(V radius) { return ceil(clamp(radius, V(1), V(kMaxRadius))); }
};

}  // namespace gsst::rasterize
