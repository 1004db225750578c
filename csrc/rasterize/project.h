// The projection stage for a few Gaussians at once: activations, ellipse, colour and culling.
//
// A back end supplies `Rows`, its view of the Gaussians in hand (one per CUDA thread, a SIMD pack on the
// CPU):
//   Rows::Value                              the number type
//   rows.load(array, stride, column)         array[row * stride + column] of each row
//   rows.store(array, stride, column, value)             converts it to the array's type
//   rows.store_four(array, stride, column, a, b, c, d)    at a multiple of four values into `array`
#pragma once

#include "rasterize/arguments.h"
#include "rasterize/geometry.h"
#include "rasterize/harmonics.h"

namespace gsst::rasterize {

template <class Rows, class T>
GSST_INLINE auto load_vec3(const Rows& rows, const T* array, int stride, int column = 0) {
  return Vec3<typename Rows::Value>{rows.load(array, stride, column), rows.load(array, stride, column + 1),
                                    rows.load(array, stride, column + 2)};
}

template <class Rows, class T, class V>
GSST_INLINE void store_vec3(const Rows& rows, T* array, int stride, int column, Vec3<V> value) {
  rows.store(array, stride, column, value.x);
  rows.store(array, stride, column + 1, value.y);
  rows.store(array, stride, column + 2, value.z);
}

template <class V, class T>
GSST_INLINE Camera<V> load_camera(const Scene<T>& scene, int index) {
  Camera<V> camera;
  camera.pair_with(scene.viewmats + 16 * int64_t(index), scene.Ks + 9 * int64_t(index),
                   [](V& member, T element) { member = V(element); });
  return camera;
}

// Without kGeneral, a scene has quaternions and pinhole cameras: see Scene::is_general.
template <bool kGeneral, class V, class T>
GSST_INLINE Optics<V> optics_of(const Scene<T>& scene) {
  return {kGeneral ? scene.camera_model : CameraModel::pinhole, T(scene.width), T(scene.height),
          scene.low_pass};
}

// A Gaussian's parameters, activated. One with a covariance has an empty frame, which nothing reads.
template <class V, bool kGeneral>
struct Gaussian {
  bool has_covariance;
  Vec3<V> mean, scales;
  V opacity;
  Frame<V> frame;
  Ellipsoid<V> ellipsoid;

  template <class Rows, class T>
  GSST_INLINE Gaussian(const Rows& rows, const Scene<T>& scene)
      : has_covariance(kGeneral && scene.covars),
        mean(load_vec3(rows, scene.means, 3)),
        scales(has_covariance ? Vec3<V>::zero() : load_scales(rows, scene)),
        opacity(rows.load(scene.opacities, 1, 0)),
        frame(has_covariance ? V(1) : rows.load(scene.quats, 4, 0),
              has_covariance ? Vec3<V>::zero() : load_vec3(rows, scene.quats, 4, 1), scales),
        ellipsoid{has_covariance ? load_covariance(rows, scene) : frame.axes, has_covariance} {
    if (scene.raw) opacity = V(1) / (V(1) + exp(-opacity));
  }

 private:
  template <class Rows, class T>
  static GSST_INLINE Vec3<V> load_scales(const Rows& rows, const Scene<T>& scene) {
    const Vec3<V> stored = load_vec3(rows, scene.scales, 3);
    return scene.raw ? Vec3<V>{exp(stored.x), exp(stored.y), exp(stored.z)} : stored;
  }

  template <class Rows, class T>
  static GSST_INLINE Mat3<V> load_covariance(const Rows& rows, const Scene<T>& scene) {
    const auto at = [&](int row, int column) {
      return rows.load(scene.covars, scene.covar_stride, scene.covar_index(row, column));
    };
    const V xy = at(0, 1), xz = at(0, 2), yz = at(1, 2);
    return {{at(0, 0), xy, xz}, {xy, at(1, 1), yz}, {xz, yz, at(2, 2)}};
  }
};

template <class V>
GSST_INLINE auto is_finite(V value) {
  return abs(value) < V(3e38);
}

// Writes the records of `rows` for one camera. Comparisons with NaN fail, so a Gaussian with a non-finite
// value, a zero quaternion or a 2D covariance that is not positive is culled.
template <bool kGeneral, class Rows, class T>
GSST_INLINE void project(const Rows& rows, const Scene<T>& scene, int camera_index, T* all_records,
                         const DetailArrays<T>& details) {
  using V = typename Rows::Value;
  const Gaussian<V, kGeneral> gaussian(rows, scene);
  const Camera<V> camera = load_camera<V>(scene, camera_index);
  const Optics<V> optics = optics_of<kGeneral, V>(scene);
  const V width = optics.width, height = optics.height;
  const Projection<V> seen(gaussian.mean, gaussian.ellipsoid, camera, optics);
  const V opacity = scene.antialiased ? gaussian.opacity * seen.compensation() : gaussian.opacity;
  Ellipse<V> ellipse{seen.point.across.offset + camera.cx,
                     seen.point.down.offset + camera.cy,
                     seen.row_precision,
                     seen.shear,
                     seen.column_precision,
                     log(opacity)};
  if (scene.screen_offsets) {
    const T* offsets = scene.screen_offsets + camera_index * scene.count * 2;
    ellipse.x += rows.load(offsets, 2, 0);
    ellipse.y += rows.load(offsets, 2, 1);
  }
  const V z = seen.position.z, depth = scene.inverse_depth ? seen.inverse_z : z;
  const Footprint<V> footprint(ellipse);
  auto visible = (z >= V(scene.near)) & (z <= V(scene.far)) & is_visible(z) & (opacity >= V(kMinAlpha)) &
                 (seen.determinant > V(kMinDeterminant)) &
                 is_finite(z + depth + opacity + seen.determinant + footprint.half_width) &
                 (abs(ellipse.x - V(0.5) * width) < V(0.5) * width + footprint.half_width) &
                 (abs(ellipse.y - V(0.5) * height) < V(0.5) * height + footprint.half_height);
  const auto radius = [&](V variance) { return Projection<V>::box_radius(variance, ellipse.log_opacity); };
  if (scene.radius_clip > 0)
    visible = visible & (radius(greater(seen.variance_x, seen.variance_y)) > V(scene.radius_clip));

  const int size = record_size(scene.channels);
  T* records = all_records + camera_index * scene.count * size;
  const auto kept = [&](V value) { return select(visible, value, V(0)); };
  const auto write = [&](int field, V a, V b, V c, V d) {
    rows.store_four(records, size, field, kept(a), kept(b), kept(c), kept(d));
  };
  if (scene.sh_degree >= 0) {
    Vec3<V> color = Vec3<V>::zero();
    if (any(visible)) {
      color = load_vec3(rows, scene.colors, scene.color_stride) * V(kShDc) + Vec3<V>{V(0.5), V(0.5), V(0.5)};
      if (scene.sh_degree > 0) {
        const Vec3<V> ray = gaussian.mean - camera.center(), unit = ray * (V(1) / sqrt(dot(ray, ray)));
        for_each_harmonic<V>(scene.sh_degree, unit.x, unit.y, unit.z, [&](int k, V basis) {
          color += load_vec3(rows, scene.sh_rest, scene.rest_stride, 3 * (k - 1)) * basis;
        });
      }
    }
    visible = visible & is_finite(color.x + color.y + color.z);
    write(kFeatures, depth, greater(color.x, V(0)), greater(color.y, V(0)), greater(color.z, V(0)));
  } else {
    for (int first = 0; first < size - kFeatures; first += 4) {
      V values[4];
      GSST_UNROLL
      for (int i = 0; i < 4; ++i) {
        const int channel = first + i - 1;
        values[i] = channel < 0                ? depth
                    : channel < scene.channels ? rows.load(scene.colors, scene.color_stride, channel)
                                               : V(0);
        visible = visible & is_finite(values[i]);
      }
      write(kFeatures + first, values[0], values[1], values[2], values[3]);
    }
  }
  write(kX, ellipse.x, ellipse.y, ellipse.row_precision, ellipse.shear);
  write(kColumnPrecision, ellipse.column_precision, ellipse.log_opacity, z, V(0));

  const int64_t first = camera_index * scene.count;
  if (details.circles) rows.store(details.circles + first, 1, 0, kept(seen.circle_radius()));
  if (details.boxes) {
    rows.store(details.boxes + 2 * first, 2, 0, kept(radius(seen.variance_x)));
    rows.store(details.boxes + 2 * first, 2, 1, kept(radius(seen.variance_y)));
    rows.store(details.centers + 2 * first, 2, 0, kept(ellipse.x));
    rows.store(details.centers + 2 * first, 2, 1, kept(ellipse.y));
    rows.store(details.depths + first, 1, 0, kept(z));
  }
}

}  // namespace gsst::rasterize
