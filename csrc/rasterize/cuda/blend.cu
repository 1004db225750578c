// Blending and its backward pass.
//
// A block owns one 16x16 tile and one group of features. Each of its two warps owns a 16x8 half and never
// waits for the other. A half is four 8x4 patches, and a lane owns one pixel of each.
//
// A warp takes its tile's list 32 Gaussians at a time. First each lane stages one Gaussian in shared memory,
// with the patches that it touches. Then the whole warp visits those Gaussians, and only those patches.
#include "rasterize/blend.h"
#include "rasterize/cuda/record.cuh"
#include "rasterize/cuda/stages.h"

namespace gsst::rasterize {
namespace {

constexpr int kPatchWidth = 8, kPatchHeight = 4, kPatchesAcross = 2, kPatches = 4;
constexpr int kWarpHeight = kPatchHeight * kPatches / kPatchesAcross;
constexpr int kWarps = kCudaTileSize / kWarpHeight, kThreads = kWarps * kWarpSize;
static_assert(kPatchWidth * kPatchHeight == kWarpSize && kPatchWidth * kPatchesAcross == kCudaTileSize);

// Blocks that must fit on a multiprocessor. Left to guess, ptxas spills a register to fit one more.
template <int kGroup>
constexpr int kLeastBlocks = kGroup == kNarrowGroup ? 10 : 4;
template <int kGroup>
constexpr int kLeastForwardBlocks = kGroup == kNarrowGroup ? 14 : 4;

template <int kGroup>
struct __align__(16) Staged {
  Falloff<float> falloff;  // relative to the warp's corner
  unsigned patches;
  int32_t record;
  float features[kGroup];
};

struct WarpArea {
  const int32_t* list;
  int own_length, length;  // without and with the shared list (stages.h)
  int lane, camera, left, top;

  __device__ __forceinline__ explicit WarpArea(const Blend<float>& blend)
      : list(blend.record_of_pair + blend.start_of_tile[blockIdx.x]),
        own_length(int(blend.start_of_tile[blockIdx.x + 1] - blend.start_of_tile[blockIdx.x])),
        length(own_length + int(blend.start_of_tile[gridDim.x + 1] - blend.start_of_tile[gridDim.x])),
        lane(threadIdx.x % kWarpSize),
        camera(blend.grid.camera_of(blockIdx.x)),
        left(blend.grid.left_of(blockIdx.x)),
        top(blend.grid.top_of(blockIdx.x) + threadIdx.x / kWarpSize * kWarpHeight) {}

  __device__ __forceinline__ int x(int patch) const {
    return patch % kPatchesAcross * kPatchWidth + lane % kPatchWidth;
  }
  __device__ __forceinline__ int y(int patch) const {
    return patch / kPatchesAcross * kPatchHeight + lane / kPatchWidth;
  }

  // Negative outside the image.
  __device__ __forceinline__ int64_t pixel(const Blend<float>& blend, int patch) const {
    const int column = left + x(patch), row = top + y(patch);
    return column < blend.width && row < blend.height ? blend.pixel_at(camera, column, row) : -1;
  }

  __device__ __forceinline__ Sample<float> sample(const Falloff<float>& falloff, int patch) const {
    return {falloff, x(patch) + 0.5f, y(patch) + 0.5f};
  }

  // Each lane stages the Gaussian at `place` if it touches one of the `open` patches. Returns those lanes.
  template <int kGroup>
  __device__ __forceinline__ unsigned stage(const Blend<float>& blend, int place, unsigned open,
                                            Staged<kGroup>* batch) const {
    __syncwarp();  // the batch before has been read
    unsigned patches = 0;
    if (place < length && open) {
      Staged<kGroup> staged;
      staged.record = place < own_length
                          ? list[place]
                          : blend.record_of_pair[blend.start_of_tile[gridDim.x] + place - own_length];
      const float* record = blend.records[staged.record];
      Ellipse<float> ellipse = RecordHead(record).ellipse();
      load_floats(record + kFeatures + blockIdx.y * kGroup, staged.features);
      ellipse.x -= left, ellipse.y -= top;
      const Footprint<float> footprint(ellipse);
      GSST_UNROLL
      for (int row = 0; row < kPatches / kPatchesAcross; ++row) {
        const CellRange<float> range = footprint.columns(row, kPatchWidth, kPatchHeight, kPatchesAcross);
        patches |= (((1u << int(range.end)) - 1) & -(1u << int(range.first))) << row * kPatchesAcross;
      }
      staged.patches = patches &= open;
      staged.falloff = Falloff<float>::of(ellipse);
      batch[lane] = staged;
    }
    __syncwarp();
    return __ballot_sync(kFullWarp, patches != 0);
  }
};

template <int kGroup>
__global__ void __launch_bounds__(kThreads, kLeastForwardBlocks<kGroup>)
    blend_kernel(Blend<float> blend, Images<float> images) {
  __shared__ Staged<kGroup> batches[kWarps][kWarpSize];
  Staged<kGroup>* batch = batches[threadIdx.x / kWarpSize];
  const WarpArea area(blend);
  Pixel<float, kGroup> pixels[kPatches] = {};
  int32_t ends[kPatches] = {};
  // Pixels outside the image start with no transmittance, so they count as stopped.
  GSST_UNROLL
  for (int patch = 0; patch < kPatches; ++patch) pixels[patch].transmittance = area.pixel(blend, patch) >= 0;

  for (int begin = 0; begin < area.length; begin += kWarpSize) {
    unsigned open = 0;
    GSST_UNROLL
    for (int patch = 0; patch < kPatches; ++patch) {
      if (__any_sync(kFullWarp, pixels[patch].transmittance > 0)) open |= 1u << patch;
    }
    if (!open) break;
    for (unsigned hits = area.stage(blend, begin + area.lane, open, batch); hits; hits &= hits - 1) {
      const int slot = __ffs(hits) - 1;
      const Staged<kGroup> staged = batch[slot];
      GSST_UNROLL
      for (int patch = 0; patch < kPatches; ++patch) {
        if (!(staged.patches >> patch & 1)) continue;
        if (pixels[patch].blend(area.sample(staged.falloff, patch), staged.features))
          ends[patch] = begin + slot + 1;
      }
    }
  }
  GSST_UNROLL
  for (int patch = 0; patch < kPatches; ++patch) {
    const int64_t pixel = area.pixel(blend, patch);
    if (pixel < 0) continue;
    store_pixel<kGroup>(blend, images, area.camera, pixel, blockIdx.y, pixels[patch].transmittance,
                        ends[patch], [&](int i) { return pixels[patch].features[i]; });
  }
}

// Lane i gets the warp's sum of values[i]. At each step a lane keeps half of its values and trades the
// others, so ten values take twelve shuffles instead of fifty.
template <int kCount, int kDistance = 1>
__device__ __forceinline__ float sum_to_own_lane(const float (&values)[kCount], int lane) {
  if constexpr (kDistance == kWarpSize) {
    return values[0];
  } else {
    float folded[(kCount + 1) / 2];
    const bool upper = lane & kDistance;
    GSST_UNROLL
    for (int i = 0; i < kCount; i += 2) {
      const float even = values[i], odd = values[lesser(i + 1, kCount - 1)];
      folded[i / 2] = (upper ? odd : even) + __shfl_xor_sync(kFullWarp, upper ? even : odd, kDistance);
    }
    return sum_to_own_lane<(kCount + 1) / 2, 2 * kDistance>(folded, lane);
  }
}

// A Gaussian's gradient is summed over a lane's pixels in registers, then across the warp, and reaches
// memory as one atomic instruction with a value in each lane.
template <int kGroup, bool kGeometry, bool kColor, bool kAbsolute>
__global__ void __launch_bounds__(kThreads, kLeastBlocks<kGroup>)
    blend_backward_kernel(Blend<float> blend, ImageGradients<float> grads) {
  using Sums = GradientSums<float, kGroup, kGeometry, kColor, kAbsolute>;
  __shared__ Staged<kGroup> batches[kWarps][kWarpSize];
  Staged<kGroup>* batch = batches[threadIdx.x / kWarpSize];
  const WarpArea area(blend);
  PixelGradient<float, kGroup> pixels[kPatches] = {};
  int32_t ends[kPatches] = {}, end_of_patch[kPatches], end = 0;
  GSST_UNROLL
  for (int patch = 0; patch < kPatches; ++patch) {
    const int64_t pixel = area.pixel(blend, patch);
    if (pixel >= 0)
      pixels[patch] = load_pixel<kGroup>(blend, grads, area.camera, pixel, blockIdx.y),
      ends[patch] = grads.ends[pixel];
    end_of_patch[patch] = warp_max(ends[patch]);
    end = greater(end, end_of_patch[patch]);
  }
  float* own_field = grads.records + Sums::field_of(lesser(area.lane, Sums::kCount - 1), blockIdx.y);

  for (int begin = int(round_up(end, kWarpSize)) - kWarpSize; begin >= 0; begin -= kWarpSize) {
    unsigned open = 0;
    GSST_UNROLL
    for (int patch = 0; patch < kPatches; ++patch)
      open |= unsigned(begin + area.lane < end_of_patch[patch]) << patch;
    for (unsigned hits = area.stage(blend, begin + area.lane, open, batch); hits;) {
      const int slot = kWarpSize - 1 - __clz(hits);
      hits ^= 1u << slot;
      const Staged<kGroup> staged = batch[slot];
      Sums sums;
      GSST_UNROLL
      for (int patch = 0; patch < kPatches; ++patch) {
        if (!(staged.patches >> patch & 1)) continue;
        const Sample<float> sample = area.sample(staged.falloff, patch);
        pixels[patch].unblend(staged.falloff, sample, sample.counts() && begin + slot < ends[patch],
                              staged.features, sums);
      }
      sums.finish(staged.falloff);
      const float sum = sum_to_own_lane(sums.values, area.lane);
      if (area.lane < Sums::kCount && sum != 0)
        atomicAdd(own_field + int64_t(staged.record) * blend.records.size, sum);
    }
  }
}

dim3 grid_for(const Blend<float>& blend) { return dim3(blend.tiles(), group_count(blend.channels)); }

}  // namespace

void launch_blend(const Blend<float>& blend, const Images<float>& images, void* stream) {
  const auto kernel =
      group_width(blend.channels) == kNarrowGroup ? blend_kernel<kNarrowGroup> : blend_kernel<kWideGroup>;
  GSST_LAUNCH(kernel, grid_for(blend), kThreads, 0, stream, blend, images);
}

void launch_blend_backward(const Blend<float>& blend, const ImageGradients<float>& grads, void* stream) {
  with_backward_variant(blend.channels, grads, [&](auto width, auto geometry, auto color, auto absolute) {
    const auto kernel = blend_backward_kernel<decltype(width)::value, decltype(geometry)::value,
                                              decltype(color)::value, decltype(absolute)::value>;
    GSST_LAUNCH(kernel, grid_for(blend), kThreads, 0, stream, blend, grads);
  });
}

}  // namespace gsst::rasterize
