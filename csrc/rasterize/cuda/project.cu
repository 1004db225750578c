// Projection and its backward pass. A thread owns one Gaussian, in every camera.
#include "common/cuda/launch.cuh"
#include "rasterize/cuda/stages.h"
#include "rasterize/project_backward.h"

namespace gsst::rasterize {
namespace {

constexpr int kThreads = 128;

// A thread past the last Gaussian reads zeros and writes nothing, but stays for its warp's sums.
struct ThreadRow {
  using Value = float;
  int64_t row;
  bool exists;

  GSST_INLINE float load(const float* array, int stride, int column) const {
    return exists ? array[row * stride + column] : 0;
  }
  template <class Stored>
  GSST_INLINE void store(Stored* array, int stride, int column, float value) const {
    if (exists) array[row * stride + column] = Stored(value);
  }
  GSST_INLINE void store_four(float* array, int stride, int column, float a, float b, float c,
                              float d) const {
    if (exists) *reinterpret_cast<float4*>(array + row * stride + column) = make_float4(a, b, c, d);
  }
};

template <bool kGeneral>
__global__ void __launch_bounds__(kThreads)
    project_kernel(Scene<float> scene, float* __restrict__ records, DetailArrays<float> details) {
  if (global_thread() >= scene.count) return;
  for (int camera = 0; camera < scene.cameras; ++camera) {
    project<kGeneral>(ThreadRow{global_thread(), true}, scene, camera, records, details);
  }
}

struct ThreadSink {
  float* harmonics;

  __device__ __forceinline__ void add_harmonic(int index, float value) { harmonics[index] += value; }
  __device__ __forceinline__ void add_camera(float& target, float value) {
    const float sum = warp_sum(value);
    if (threadIdx.x % kWarpSize == 0 && sum != 0) atomicAdd(&target, sum);
  }
};

// An odd row length keeps a warp's rows in different banks.
GSST_INLINE int staged_row_length(int sh_values) { return sh_values | 1; }

// The block copies `width` staged values of each of its rows to its contiguous part of `target`.
__device__ __forceinline__ void flush(const float* staged, int row_length, int rows, int width,
                                      float* target) {
  if (!target) return;
  target += int64_t(blockIdx.x) * kThreads * width;
  for (int i = threadIdx.x; i < rows * width; i += kThreads)
    target[i] = staged[i / width * row_length + i % width];
}

// Harmonics' gradients are summed in shared memory, a row for each thread, so that the block can write them
// in order. Camera gradients are summed by each warp and added with one atomic a value.
template <bool kGeometry, bool kGeneral>
__global__ void __launch_bounds__(kThreads)
    project_backward_kernel(Scene<float> scene, const float* __restrict__ records,
                            const float* __restrict__ grad_records, const float* __restrict__ grad_centers,
                            const float* __restrict__ grad_depths, SceneGradients<float> grads) {
  GSST_DYNAMIC_SHARED(float, staged);
  const int sh_values = grads.sh_values(scene), row_length = staged_row_length(sh_values);
  ThreadSink sink{staged + threadIdx.x * row_length};
  for (int index = 0; index < sh_values; ++index) sink.harmonics[index] = 0;
  const ThreadRow row{global_thread(), global_thread() < scene.count};
  project_backward<kGeometry, kGeneral>(row, scene, records, {grad_records, grad_centers, grad_depths}, grads,
                                        sink);
  if (sh_values == 0) return;

  __syncthreads();
  const int rows = int(lesser<int64_t>(kThreads, scene.count - int64_t(blockIdx.x) * kThreads));
  flush(staged, row_length, rows, scene.color_stride, grads.colors);
  flush(staged + scene.color_stride, row_length, rows, scene.rest_stride, grads.sh_rest);
}

}  // namespace

void launch_project(const Scene<float>& scene, float* records, const DetailArrays<float>& details,
                    void* stream) {
  const auto kernel = scene.is_general() ? project_kernel<true> : project_kernel<false>;
  GSST_LAUNCH(kernel, unsigned(ceil_div(scene.count, kThreads)), kThreads, 0, stream, scene, records,
              details);
}

void launch_project_backward(const Scene<float>& scene, const float* records,
                             const RecordGradients<float>& upstream, const SceneGradients<float>& grads,
                             void* stream) {
  const size_t shared_bytes = sizeof(float) * kThreads * staged_row_length(grads.sh_values(scene));
  with_projection_variant(scene, grads, [&](auto geometry, auto general) {
    const auto kernel = project_backward_kernel<decltype(geometry)::value, decltype(general)::value>;
    GSST_LAUNCH(kernel, unsigned(ceil_div(scene.count, kThreads)), kThreads, shared_bytes, stream, scene,
                records, upstream.records, upstream.centers, upstream.depths, grads);
  });
}

}  // namespace gsst::rasterize
