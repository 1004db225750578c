// A camera's pose and its three lenses, each linearised around a Gaussian's mean, with their derivatives.
#pragma once

#include "common/vec3.h"
#include "rasterize/conventions.h"

namespace gsst::rasterize {

template <class V>
struct Camera {
  Mat3<V> rotation;  // rows
  Vec3<V> translation;
  V fx, fy, cx, cy;

  static GSST_INLINE Camera zero() { return {Mat3<V>::zero(), Vec3<V>::zero(), V(0), V(0), V(0), V(0)}; }

  // Calls `use(member, element)` to pair each member with its place in a 4x4 and a 3x3 matrix.
  template <class T, class Use>
  GSST_INLINE void pair_with(T* viewmat, T* K, const Use& use) {
    const auto row = [&](Vec3<V>& vector, V& shift, T* elements) {
      use(vector.x, elements[0]), use(vector.y, elements[1]), use(vector.z, elements[2]),
          use(shift, elements[3]);
    };
    row(rotation.x, translation.x, viewmat);
    row(rotation.y, translation.y, viewmat + 4);
    row(rotation.z, translation.z, viewmat + 8);
    use(fx, K[0]), use(cx, K[2]), use(fy, K[4]), use(cy, K[5]);
  }

  // Columns of the true inverse, so that a view matrix may carry a scale.
  GSST_INLINE Mat3<V> inverse_rotation() const {
    const Vec3<V> first = cross(rotation.y, rotation.z);
    const V factor = V(1) / dot(rotation.x, first);
    return {first * factor, cross(rotation.z, rotation.x) * factor, cross(rotation.x, rotation.y) * factor};
  }

  GSST_INLINE Vec3<V> center() const { return inverse_rotation().combine(translation) * V(-1); }
};

// One screen coordinate of a point in the camera's frame. Its gradient has the same form.
template <class V>
struct ScreenAxis {
  V offset;       // from the principal point, in pixels
  Vec3<V> slope;  // pixels per unit of the camera's frame
};

template <class V>
struct ScreenPoint {
  ScreenAxis<V> across, down;
};

// Each lens has `forward()`, and `backward(grad, grad_camera)`, which returns the gradient of the position
// and adds those of the intrinsics. It leaves out the principal point's plain shift of the image.
template <class V>
struct Pinhole {
  struct Axis {
    V focal, coordinate, inverse_z, offset;
    V clamped_offset;  // where the linearisation is taken

    GSST_INLINE Axis(V focal, V principal, V size, V coordinate, V inverse_z)
        : focal(focal), coordinate(coordinate), inverse_z(inverse_z), offset(focal * coordinate * inverse_z) {
      const V margin = V(kJacobianMargin) * size;
      clamped_offset = clamp(offset, -principal - margin, size - principal + margin);
    }

    GSST_INLINE V own_slope() const { return focal * inverse_z; }
    GSST_INLINE V z_slope() const { return -clamped_offset * inverse_z; }

    // Returns the gradient of the coordinate.
    GSST_INLINE V backward(V grad_pixel, V grad_own_slope, V grad_z_slope, V& grad_focal, V& grad_principal,
                           V& grad_z) const {
      const V grad_clamped = -grad_z_slope * inverse_z;
      const auto clamped = abs(offset - clamped_offset) > V(0);
      const V grad_offset = grad_pixel + select(clamped, V(0), grad_clamped);
      grad_principal -= select(clamped, grad_clamped, V(0));
      grad_focal += (grad_own_slope + grad_offset * coordinate) * inverse_z;
      grad_z -= (grad_own_slope * own_slope() + grad_z_slope * z_slope() + grad_offset * offset) * inverse_z;
      return grad_offset * own_slope();
    }
  };
  Axis x, y;

  GSST_INLINE Pinhole(const Camera<V>& camera, Vec3<V> position, V width, V height)
      : x(camera.fx, camera.cx, width, position.x, V(1) / position.z),
        y(camera.fy, camera.cy, height, position.y, x.inverse_z) {}

  GSST_INLINE ScreenPoint<V> forward() const {
    return {{x.offset, {x.own_slope(), V(0), x.z_slope()}}, {y.offset, {V(0), y.own_slope(), y.z_slope()}}};
  }

  GSST_INLINE Vec3<V> backward(const ScreenPoint<V>& grad, Camera<V>& grad_camera) const {
    Vec3<V> result = Vec3<V>::zero();
    result.x = x.backward(grad.across.offset, grad.across.slope.x, grad.across.slope.z, grad_camera.fx,
                          grad_camera.cx, result.z);
    result.y = y.backward(grad.down.offset, grad.down.slope.y, grad.down.slope.z, grad_camera.fy,
                          grad_camera.cy, result.z);
    return result;
  }
};

// The focal lengths are pixels per world unit.
template <class V>
struct Orthographic {
  V fx, fy;
  Vec3<V> position;

  GSST_INLINE ScreenPoint<V> forward() const {
    return {{fx * position.x, {fx, V(0), V(0)}}, {fy * position.y, {V(0), fy, V(0)}}};
  }

  GSST_INLINE Vec3<V> backward(const ScreenPoint<V>& grad, Camera<V>& grad_camera) const {
    grad_camera.fx += grad.across.offset * position.x + grad.across.slope.x;
    grad_camera.fy += grad.down.offset * position.y + grad.down.slope.y;
    return {grad.across.offset * fx, grad.down.offset * fy, V(0)};
  }
};

// Equidistant: a point lands as many focal lengths from the principal point as it is radians off the axis.
// Distance only scales the slopes, so everything is worked out for the unit ray (x, y, z).
template <class V>
struct Fisheye {
  V fx, fy, inverse_distance;
  Vec3<V> ray;
  // With r = |(x, y)|, the point lands at (x, y) * gain. Each next value is the last one's (1 / r) d/dr.
  V gain, bend, bend_rate;

  GSST_INLINE Fisheye(const Camera<V>& camera, Vec3<V> position)
      : fx(camera.fx),
        fy(camera.fy),
        inverse_distance(V(1) / sqrt(dot(position, position))),
        ray(position * inverse_distance) {
    const V r_squared = ray.x * ray.x + ray.y * ray.y, r = sqrt(r_squared), inverse_z = V(1) / ray.z;
    gain = atan(r * inverse_z) / r;
    bend = (ray.z - gain) / r_squared;
    bend_rate = (V(-2) * ray.z - V(3) * bend) / r_squared;

    // Those cancel near the axis. There, take the series of atan(sqrt t) / sqrt t and its two derivatives.
    constexpr int kTerms = 9;
    constexpr double kSeriesReach = 0.01;
    const V inverse_zz = inverse_z * inverse_z, t = r_squared * inverse_zz;
    V series = V(0), first = V(0), half_second = V(0);
    GSST_UNROLL
    for (int power = kTerms - 1; power >= 0; --power) {
      half_second = half_second * t + first;
      first = first * t + series;
      series = series * t + V((power % 2 ? -1.0 : 1.0) / (2 * power + 1));
    }
    const auto near_axis = t < V(kSeriesReach);
    gain = select(near_axis, series * inverse_z, gain);
    bend = select(near_axis, V(2) * first * inverse_z * inverse_zz, bend);
    bend_rate = select(near_axis, V(8) * half_second * inverse_z * inverse_zz * inverse_zz, bend_rate);
  }

  // At a focal length and a distance of one.
  GSST_INLINE Vec3<V> across_slope() const {
    return {gain + ray.x * ray.x * bend, ray.x * ray.y * bend, -ray.x};
  }
  GSST_INLINE Vec3<V> down_slope() const {
    return {ray.x * ray.y * bend, gain + ray.y * ray.y * bend, -ray.y};
  }

  GSST_INLINE ScreenPoint<V> forward() const {
    return {{fx * ray.x * gain, across_slope() * (fx * inverse_distance)},
            {fy * ray.y * gain, down_slope() * (fy * inverse_distance)}};
  }

  GSST_INLINE Vec3<V> backward(const ScreenPoint<V>& grad, Camera<V>& grad_camera) const {
    const V x = ray.x, y = ray.y;
    grad_camera.fx +=
        grad.across.offset * x * gain + dot(grad.across.slope, across_slope()) * inverse_distance;
    grad_camera.fy += grad.down.offset * y * gain + dot(grad.down.slope, down_slope()) * inverse_distance;

    const V by_u = grad.across.offset * fx, by_v = grad.down.offset * fy;
    const Vec3<V> by_across = grad.across.slope * (fx * inverse_distance),
                  by_down = grad.down.slope * (fy * inverse_distance);
    const V by_mixed = by_across.y + by_down.x;
    const V by_gain = by_u * x + by_v * y + by_across.x + by_down.y;
    const V by_bend = by_across.x * x * x + by_mixed * x * y + by_down.y * y * y;
    // The slopes along z are -(x, y) / distance^2.
    const V by_distance = V(2) * (by_across.z * x + by_down.z * y);
    const V radial = by_gain * bend + by_bend * bend_rate + by_distance;
    return Vec3<V>{by_u * gain + (V(2) * by_across.x * x + by_mixed * y) * bend - by_across.z + radial * x,
                   by_v * gain + (V(2) * by_down.y * y + by_mixed * x) * bend - by_down.z + radial * y,
                   V(2) * by_bend - by_gain + by_distance * ray.z} *
           inverse_distance;
  }
};

// What all of a call's cameras share.
template <class V>
struct Optics {
  CameraModel model;
  V width, height, low_pass;

  GSST_INLINE ScreenPoint<V> forward(const Camera<V>& camera, Vec3<V> position) const {
    if (model == CameraModel::ortho) return Orthographic<V>{camera.fx, camera.fy, position}.forward();
    if (model == CameraModel::fisheye) return Fisheye<V>(camera, position).forward();
    return Pinhole<V>(camera, position, width, height).forward();
  }

  GSST_INLINE Vec3<V> backward(const Camera<V>& camera, Vec3<V> position, const ScreenPoint<V>& grad,
                               Camera<V>& grad_camera) const {
    if (model == CameraModel::ortho)
      return Orthographic<V>{camera.fx, camera.fy, position}.backward(grad, grad_camera);
    if (model == CameraModel::fisheye) return Fisheye<V>(camera, position).backward(grad, grad_camera);
    return Pinhole<V>(camera, position, width, height).backward(grad, grad_camera);
  }
};

}  // namespace gsst::rasterize
