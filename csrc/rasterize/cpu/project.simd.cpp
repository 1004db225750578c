// Projection with one Gaussian in each SIMD lane.
#include <algorithm>

#include "common/cpu/strided.h"
#include "rasterize/cpu/stages.h"
#include "rasterize/project_backward.h"

namespace gsst::rasterize {
namespace {

template <class T>
struct PackSink {
  using V = typename Lanes<T>::Type;
  V harmonics[kMaxShValues];

  GSST_INLINE void add_harmonic(int index, V value) { harmonics[index] += value; }
  GSST_INLINE void add_camera(T& target, V value) { target += Lanes<T>::sum(value); }
};

// The structs come by value, so that they cannot alias the stores.
template <bool kGeneral, class T>
void forward_rows(const Scene<T> scene, int64_t begin, int64_t end, T* records,
                  const DetailArrays<T> details) {
  for (int camera = 0; camera < scene.cameras; ++camera) {
    for (int64_t first = begin; first < end; first += Lanes<T>::count) {
      project<kGeneral>(PackedRows<T>(first, end), scene, camera, records, details);
    }
  }
}

template <bool kGeometry, bool kGeneral, class T>
void backward_rows(const Scene<T>& scene, int64_t begin, int64_t end, const T* records,
                   const RecordGradients<T>& upstream, const SceneGradients<T>& grads) {
  const int sh_values = grads.sh_values(scene), size = record_size(scene.channels);
  for (int64_t first = begin; first < end; first += Lanes<T>::count) {
    const PackedRows<T> rows(first, end);
    const PackedRows<T> ahead(std::min(first + 2 * Lanes<T>::count, end), end);
    for (int camera = 0; camera < scene.cameras; ++camera) {
      ahead.prefetch(records + camera * scene.count * size, size);
      ahead.prefetch(upstream.records + camera * scene.count * size, size);
    }
    PackSink<T> sink;
    std::fill_n(sink.harmonics, sh_values, T(0));
    project_backward<kGeometry, kGeneral>(rows, scene, records, upstream, grads, sink);
    if (sh_values == 0) continue;
    if (grads.colors)
      rows.store_columns(grads.colors, scene.color_stride, 0, sink.harmonics, scene.color_stride);
    if (grads.sh_rest) {
      rows.store_columns(grads.sh_rest, scene.rest_stride, 0, sink.harmonics + scene.color_stride,
                         scene.rest_stride);
    }
  }
}

}  // namespace

template <SimdLevel kLevel, class T>
void ProjectStage<kLevel, T>::forward(const Scene<T>& scene, int64_t begin, int64_t end, T* records,
                                      const DetailArrays<T>& details) {
  const auto run = scene.is_general() ? forward_rows<true, T> : forward_rows<false, T>;
  run(scene, begin, end, records, details);
}

template <SimdLevel kLevel, class T>
void ProjectStage<kLevel, T>::backward(const Scene<T>& scene, int64_t begin, int64_t end, const T* records,
                                       const RecordGradients<T>& upstream, const SceneGradients<T>& grads) {
  with_projection_variant(scene, grads, [&](auto geometry, auto general) {
    backward_rows<geometry, general>(scene, begin, end, records, upstream, grads);
  });
}

template struct ProjectStage<kSimdLevel, float>;
#ifdef GSST_SIMD_IS_baseline
template struct ProjectStage<kSimdLevel, double>;
#endif

}  // namespace gsst::rasterize
