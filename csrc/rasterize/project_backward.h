// The backward pass of project.h, summed over cameras.
//
// Besides `Rows`, a back end supplies a `Sink` for the gradients that need its own memory traffic:
//   sink.add_harmonic(index, value)       index counts a Gaussian's harmonic values, below sh_values()
//   sink.add_camera(target, value)        sums over rows; every row calls it, so a warp may reduce in it
#pragma once

#include "rasterize/project.h"

namespace gsst::rasterize {

// Sends a colour's gradient to its harmonics, and returns the gradient of the ray from camera to mean.
template <class Rows, class T, class V, class Condition, class Sink>
GSST_INLINE Vec3<V> harmonics_backward(const Rows& rows, const Scene<T>& scene,
                                       const SceneGradients<T>& grads, const Camera<V>& camera,
                                       Vec3<V> grad_color, Condition visible, Sink& sink) {
  const int wanted = grads.sh_values(scene);
  const auto to_harmonic = [&](int k, V basis) {
    if (3 * k >= wanted) return;
    const Vec3<V> grad = (grad_color * basis).only_where(visible);
    sink.add_harmonic(3 * k, grad.x), sink.add_harmonic(3 * k + 1, grad.y),
        sink.add_harmonic(3 * k + 2, grad.z);
  };
  to_harmonic(0, V(kShDc));
  const bool to_ray = grads.means || grads.viewmats;
  if (scene.sh_degree == 0 || (wanted <= 3 && !to_ray)) return Vec3<V>::zero();

  const Vec3<V> ray = load_vec3(rows, scene.means, 3) - camera.center();
  const V inverse_length = V(1) / sqrt(dot(ray, ray)), one = V(1), zero = V(0);
  const Vec3<V> unit = ray * inverse_length;
  if (!to_ray) {
    for_each_harmonic<V>(scene.sh_degree, unit.x, unit.y, unit.z, to_harmonic);
    return Vec3<V>::zero();
  }
  Vec3<V> grad_unit = Vec3<V>::zero();
  const Dual<V> x{unit.x, {one, zero, zero}}, y{unit.y, {zero, one, zero}}, z{unit.z, {zero, zero, one}};
  for_each_harmonic<V>(scene.sh_degree, x, y, z, [&](int k, const Dual<V>& basis) {
    to_harmonic(k, basis.value);
    grad_unit +=
        basis.slope * dot(grad_color, load_vec3(rows, scene.sh_rest, scene.rest_stride, 3 * (k - 1)));
  });
  return (grad_unit - unit * dot(grad_unit, unit)) * inverse_length;
}

// Plain channels are copied into every camera's record, so their gradient is a sum.
template <class Rows, class T>
GSST_INLINE void channels_backward(const Rows& rows, const Scene<T>& scene, const T* grad_records,
                                   T* grad_colors) {
  using V = typename Rows::Value;
  const int size = record_size(scene.channels);
  for (int channel = 0; channel < scene.channels; ++channel) {
    V sum = V(0);
    for (int camera = 0; camera < scene.cameras; ++camera) {
      sum += rows.load(grad_records + camera * scene.count * size, size, kFeatures + 1 + channel);
    }
    rows.store(grad_colors, scene.channels, channel, sum);
  }
}

// Only the upper triangle was read, so it takes the gradient of both halves.
template <class Rows, class T, class V>
GSST_INLINE void store_covariance_gradient(const Rows& rows, const Scene<T>& scene, const Mat3<V>& grad,
                                           T* grad_covars) {
  const V whole[3][3] = {{grad.x.x, grad.x.y + grad.y.x, grad.x.z + grad.z.x},
                         {V(0), grad.y.y, grad.y.z + grad.z.y},
                         {V(0), V(0), grad.z.z}};
  GSST_UNROLL
  for (int i = 0; i < 9; ++i) {
    const int row = i / 3, column = i % 3;
    if (column >= row || scene.covar_stride == 9)
      rows.store(grad_covars, scene.covar_stride, scene.covar_index(row, column), whole[row][column]);
  }
}

template <class Rows, class T, class V, bool kGeneral, class Condition>
GSST_INLINE void store_shape_gradients(const Rows& rows, const Scene<T>& scene,
                                       const SceneGradients<T>& grads, const Gaussian<V, kGeneral>& gaussian,
                                       const Mat3<V>& grad_axes, V grad_log_opacity, Condition ever_visible) {
  if (grads.quats) {
    V grad_w;
    Vec3<V> grad_v;
    gaussian.frame.quaternion_gradient(grad_axes, grad_w, grad_v);
    rows.store(grads.quats, 4, 0, select(ever_visible, grad_w, V(0)));
    store_vec3(rows, grads.quats, 4, 1, grad_v.only_where(ever_visible));
  }
  if (grads.scales) {
    Vec3<V> grad = gaussian.frame.scale_gradient(grad_axes);
    if (scene.raw)
      grad = {grad.x * gaussian.scales.x, grad.y * gaussian.scales.y, grad.z * gaussian.scales.z};
    store_vec3(rows, grads.scales, 3, 0, grad.only_where(ever_visible));
  }
  if (grads.opacities) {
    const V slope = scene.raw ? V(1) - gaussian.opacity : V(1) / gaussian.opacity;
    rows.store(grads.opacities, 1, 0, select(ever_visible, grad_log_opacity * slope, V(0)));
  }
}

template <bool kGeometry, bool kGeneral, class Rows, class T, class Sink>
GSST_INLINE void project_backward(const Rows& rows, const Scene<T>& scene, const T* all_records,
                                  const RecordGradients<T>& upstream, const SceneGradients<T>& grads,
                                  Sink& sink) {
  using V = typename Rows::Value;
  if (scene.sh_degree < 0 && grads.colors) channels_backward(rows, scene, upstream.records, grads.colors);

  // Without kGeometry nothing reads this, and the compiler drops its loads.
  const Gaussian<V, kGeneral> gaussian(rows, scene);
  const int size = record_size(scene.channels);
  Vec3<V> grad_mean = Vec3<V>::zero();
  Mat3<V> grad_matrix = Mat3<V>::zero();
  V grad_log_opacity = V(0), greatest_z = V(0);

  for (int index = 0; index < scene.cameras; ++index) {
    const int64_t first = index * scene.count;
    const T *records = all_records + first * size, *grad_records = upstream.records + first * size;
    const V z = rows.load(records, size, kZ);
    const auto visible = is_visible(z);
    greatest_z = greater(greatest_z, z);
    Camera<V> grad_camera = Camera<V>::zero();
    if (any(visible)) {
      const Camera<V> camera = load_camera<V>(scene, index);
      const auto grad_field = [&](int field) { return rows.load(grad_records, size, field); };
      Vec3<V> grad_ray = Vec3<V>::zero();
      if (scene.sh_degree > 0 || grads.sh_values(scene) > 0) {
        const auto unless_floored = [&](int field) {
          return select(rows.load(records, size, field) > V(0), grad_field(field), V(0));
        };
        const Vec3<V> grad_color{unless_floored(kFeatures + 1), unless_floored(kFeatures + 2),
                                 unless_floored(kFeatures + 3)};
        grad_ray = harmonics_backward(rows, scene, grads, camera, grad_color, visible, sink);
      }
      if constexpr (kGeometry) {
        const Optics<V> optics = optics_of<kGeneral, V>(scene);
        const Projection<V> seen(gaussian.mean, gaussian.ellipsoid, camera, optics);
        Ellipse<V> grad_ellipse = Ellipse<V>::read(grad_field);
        const T* grad_centers = upstream.centers ? upstream.centers + 2 * first : grad_records + kX;
        const int center_stride = upstream.centers ? 2 : size;
        grad_ellipse.x = rows.load(grad_centers, center_stride, 0);
        grad_ellipse.y = rows.load(grad_centers, center_stride, 1);
        V grad_z = grad_field(kFeatures) * (scene.inverse_depth ? -seen.inverse_z * seen.inverse_z : V(1));
        if (upstream.depths) grad_z += rows.load(upstream.depths + first, 1, 0);
        const GeometryGradient<V> grad = seen.backward(gaussian.mean, gaussian.ellipsoid, camera, optics,
                                                       grad_ellipse, grad_z, scene.antialiased, grad_camera);
        grad_mean += (grad.mean + grad_ray).only_where(visible);
        const Mat3<V> matrix = grad.matrix.only_where(visible);
        grad_matrix = {grad_matrix.x + matrix.x, grad_matrix.y + matrix.y, grad_matrix.z + matrix.z};
        grad_log_opacity += grad_ellipse.log_opacity;
        if (grads.viewmats && scene.sh_degree > 0) {
          const Vec3<V> grad_shift = camera.inverse_rotation().dot_each(grad_ray);
          grad_camera.translation += grad_shift;
          grad_camera.rotation.add_outer(grad_shift, camera.center());
        }
      }
    }
    if (kGeometry && grads.viewmats) {
      grad_camera.pair_with(
          grads.viewmats + 16 * int64_t(index), grads.Ks + 9 * int64_t(index),
          [&](V value, T& target) { sink.add_camera(target, select(visible, value, V(0))); });
    }
  }
  if constexpr (kGeometry) {
    if (grads.means) store_vec3(rows, grads.means, 3, 0, grad_mean);
    if (kGeneral && grads.covars) store_covariance_gradient(rows, scene, grad_matrix, grads.covars);
    store_shape_gradients(rows, scene, grads, gaussian, grad_matrix, grad_log_opacity,
                          is_visible(greatest_z));
  }
}

// Calls `body(geometry, general)` with compile-time constants for one of project_backward's variants.
template <class T, class Body>
inline void with_projection_variant(const Scene<T>& scene, const SceneGradients<T>& grads, const Body& body) {
  const std::true_type yes;
  const std::false_type no;
  if (!grads.geometry()) return body(no, yes);  // the general loads suit any scene
  return scene.is_general() ? body(yes, yes) : body(yes, no);
}

}  // namespace gsst::rasterize
