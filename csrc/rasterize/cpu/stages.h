// The CPU stages that are compiled once per SIMD level. Each call does one thread's share of the work.
#pragma once

#include <vector>

#include "common/cpu/dispatch.h"
#include "rasterize/arguments.h"

namespace gsst::rasterize {

constexpr int kCpuTileSize = 32;

// What one tile adds to the gradient of each record that it blended.
template <class T>
struct TileGradient {
  std::vector<int32_t> records;
  std::vector<T> sums;  // [records, GradientSums::kCount]
};

template <SimdLevel, class T>
struct ProjectStage {
  static void forward(const Scene<T>& scene, int64_t begin, int64_t end, T* records,
                      const DetailArrays<T>& details);
  // Camera gradients are added without locks, so each caller needs its own.
  static void backward(const Scene<T>& scene, int64_t begin, int64_t end, const T* records,
                       const RecordGradients<T>& upstream, const SceneGradients<T>& grads);
};

template <SimdLevel, class T>
struct BlendStage {
  static void forward(const Blend<T>& blend, int tile, int group, const Images<T>& images);
  static void backward(const Blend<T>& blend, int tile, int group, const ImageGradients<T>& grads,
                       TileGradient<T>& result);
};

// Calls `body(level)` with the SIMD level for type T. Doubles serve gradient checks and need no speed.
template <class T, class Body>
void with_level_for(const Body& body) {
  if constexpr (std::is_same_v<T, double>) {
    body(std::integral_constant<SimdLevel, SimdLevel::baseline>());
  } else {
    with_simd_level(body);
  }
}

}  // namespace gsst::rasterize
