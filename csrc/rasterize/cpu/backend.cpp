// Shares the rasterizer's stages among threads. Every sum is taken in an order that depends only on the
// input, so results are the same on every run and for every thread count.
#include "common/cpu/threads.h"
#include "rasterize/blend.h"
#include "rasterize/cpu/bin.h"
#include "rasterize/cpu/stages.h"

namespace gsst::rasterize {
namespace {

constexpr int64_t kGaussiansPerTask = 2048;
// The backward pass holds the gradients of this many tile pairs at a time, which bounds its memory.
constexpr int64_t kPairsPerWave = 1 << 19;

// Adds tiles' gradients to their records, in tile order. Each thread owns a range of records.
template <class Sums, class T>
void merge_tiles(const TileGradient<T>* tiles, int count, int group, const Records<T>& records,
                 T* grad_records) {
  parallel_for(0, records.count(), 4 * kGaussiansPerTask, [&](int64_t begin, int64_t end) {
    std::vector<uint32_t> own;
    for (const TileGradient<T>* tile = tiles; tile < tiles + count; ++tile) {
      own.resize(std::max(own.size(), tile->records.size()));
      size_t owned = 0;
      for (size_t i = 0; i < tile->records.size(); ++i) {
        own[owned] = uint32_t(i);
        owned += uint64_t(tile->records[i] - begin) < uint64_t(end - begin);
      }
      for (size_t i = 0; i < owned; ++i) {
        T* __restrict target = grad_records + int64_t(tile->records[own[i]]) * records.size;
        const T* __restrict sums = tile->sums.data() + size_t(own[i]) * Sums::kCount;
        GSST_UNROLL
        for (int value = 0; value < Sums::kCount; ++value)
          target[Sums::field_of(value, group)] += sums[value];
      }
    }
  });
}

struct CpuBackend {
  static constexpr int kTileSize = kCpuTileSize, kExtraStarts = 1;
  static constexpr bool kAllowDouble = true;

  CpuBackend(const char*, const Tensor&) {}

  template <class T>
  void project(const Scene<T>& scene, T* records, const DetailArrays<T>& details) const {
    for_each_task(ceil_div(scene.count, kGaussiansPerTask), [&](int64_t task) {
      const int64_t begin = task * kGaussiansPerTask, end = std::min(begin + kGaussiansPerTask, scene.count);
      with_level_for<T>(
          [&](auto level) { ProjectStage<level, T>::forward(scene, begin, end, records, details); });
    });
  }

  template <class T>
  void project_backward(const Scene<T>& scene, const T* records, const RecordGradients<T>& upstream,
                        const SceneGradients<T>& grads) const {
    const int64_t tasks = ceil_div(scene.count, kGaussiansPerTask);
    const int64_t viewmat_values = grads.viewmats ? 16 * int64_t(scene.cameras) : 0,
                  K_values = viewmat_values / 16 * 9;
    std::vector<T> viewmats_of_task(tasks * viewmat_values), Ks_of_task(tasks * K_values);
    for_each_task(tasks, [&](int64_t task) {
      const int64_t begin = task * kGaussiansPerTask, end = std::min(begin + kGaussiansPerTask, scene.count);
      SceneGradients<T> own = grads;
      if (grads.viewmats)
        own.viewmats = &viewmats_of_task[task * viewmat_values], own.Ks = &Ks_of_task[task * K_values];
      with_level_for<T>(
          [&](auto level) { ProjectStage<level, T>::backward(scene, begin, end, records, upstream, own); });
    });
    for (size_t i = 0; i < viewmats_of_task.size(); ++i)
      grads.viewmats[i % viewmat_values] += viewmats_of_task[i];
    for (size_t i = 0; i < Ks_of_task.size(); ++i) grads.Ks[i % K_values] += Ks_of_task[i];
  }

  template <class T>
  TileLists bin(const Records<T>& records, const TileGrid& grid, const Tensor& like,
                std::optional<int64_t>) const {
    return bin_on_cpu(records, grid, like);
  }

  template <class T>
  void blend(const Blend<T>& blend, const Images<T>& images) const {
    for_each_task(blend.tiles(), [&](int64_t tile) {
      for (int group = 0; group < group_count(blend.channels); ++group) {
        with_level_for<T>(
            [&](auto level) { BlendStage<level, T>::forward(blend, int(tile), group, images); });
      }
    });
  }

  template <class T>
  void blend_backward(const Blend<T>& blend, const ImageGradients<T>& grads) const {
    const int64_t *starts = blend.start_of_tile, *last_start = starts + blend.tiles();
    for (int first = 0, end; first < blend.tiles(); first = end) {
      // A wave has enough tiles to keep every thread busy, however long their lists.
      const int64_t* least = starts + std::min<int64_t>(first + 8 * thread_count(), blend.tiles());
      end = int(std::lower_bound(least, last_start, starts[first] + kPairsPerWave) - starts);
      std::vector<TileGradient<T>> wave(end - first);
      for (int group = 0; group < group_count(blend.channels); ++group) {
        for_each_task(end - first, [&](int64_t i) {
          with_level_for<T>([&](auto level) {
            BlendStage<level, T>::backward(blend, first + int(i), group, grads, wave[i]);
          });
        });
        with_backward_variant(blend.channels, grads,
                              [&](auto width, auto geometry, auto color, auto absolute) {
                                merge_tiles<GradientSums<T, width, geometry, color, absolute>>(
                                    wave.data(), end - first, group, blend.records, grads.records);
                              });
      }
    }
  }
};

}  // namespace

STABLE_TORCH_LIBRARY_IMPL(gsst, CPU, library) { Operators<CpuBackend>::register_in(library); }

}  // namespace gsst::rasterize
