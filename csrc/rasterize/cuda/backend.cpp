// The rasterizer's host code for CUDA.
#include "common/cuda/scope.h"
#include "common/cuda/workspace.h"
#include "rasterize/cuda/stages.h"
#include "rasterize/operators.h"

namespace gsst::rasterize {
namespace {

// Keys with a value each, and the second pair of buffers that sorting them needs. The values'
// buffers have `spare` more places, which are not sorted.
class SortablePairs {
 public:
  SortablePairs(const Tensor& like, int64_t count, int64_t spare = 0)
      : key_memory_(empty(like, {2, count}, ScalarType::Int)),
        value_memory_{empty(like, {count + spare}, ScalarType::Int),
                      empty(like, {count + spare}, ScalarType::Int)},
        keys_{output<uint32_t>(key_memory_), output<uint32_t>(key_memory_) + count},
        values_{output<int32_t>(value_memory_[0]), output<int32_t>(value_memory_[1])} {}

  uint32_t* keys() const { return keys_.current; }
  int32_t* values() const { return values_.current; }

  // Returns the sorted values, which may outlive this object.
  Tensor sort(int key_bits, void* stream) {
    with_workspace(key_memory_, [&](Workspace& workspace) {
      sort_pairs(workspace, keys_, values_, key_memory_.size(1), key_bits, stream);
    });
    return value_memory_[values() == output<int32_t>(value_memory_[1])];
  }

 private:
  Tensor key_memory_, value_memory_[2];
  DoubleBuffer<uint32_t> keys_;
  DoubleBuffer<int32_t> values_;
};

struct CudaBackend : CudaScope {
  static constexpr int kTileSize = kCudaTileSize, kExtraStarts = 3;
  static constexpr bool kAllowDouble = false;

  using CudaScope::CudaScope;

  void project(const Scene<float>& scene, float* records, const DetailArrays<float>& details) const {
    launch_project(scene, records, details, stream);
  }

  void project_backward(const Scene<float>& scene, const float* records,
                        const RecordGradients<float>& upstream, const SceneGradients<float>& grads) const {
    launch_project_backward(scene, records, upstream, grads, stream);
  }

  // Records are sorted by depth once. Their pairs, emitted in that order, then need only a stable sort on
  // the few bits of a tile number.
  TileLists bin(const Records<float>& records, const TileGrid& grid, const Tensor& like,
                std::optional<int64_t> guess) const {
    const Tensor record_of_rank = sort_by_depth(records, like);
    const Tensor start_of_rank = empty(like, {records.count() + 1}, ScalarType::Long);
    int64_t* starts = output<int64_t>(start_of_rank);
    launch_count_tiles(records, grid, input<int32_t>(record_of_rank), starts, stream);
    with_workspace(
        like, [&](Workspace& workspace) { exclusive_sum(workspace, starts, records.count() + 1, stream); });
    const bool guessed = guess && records.cameras == 1;  // the shared list does not tell cameras apart
    const int64_t capacity = guessed ? *guess : read_back(starts + records.count(), stream);

    const int tiles = grid.per_camera() * records.cameras;
    if (capacity == 0)
      return {zeros(like, {tiles + kExtraStarts}, ScalarType::Long), empty(like, {0}, ScalarType::Int)};
    const Ranking ranking{input<int32_t>(record_of_rank), starts, records.count(), capacity};
    SortablePairs pairs(like, capacity, guessed ? records.count() : 0);
    if (guessed) launch_clear_keys(pairs.keys(), capacity, stream);
    launch_emit_pairs(records, grid, ranking, pairs.keys(), pairs.values(), stream);
    const Tensor record_of_pair = pairs.sort(32 - __builtin_clz(tiles), stream);
    const Tensor start_of_tile = empty(like, {tiles + kExtraStarts}, ScalarType::Long);
    launch_find_starts(ranking, pairs.keys(), tiles, output<int64_t>(start_of_tile), stream);
    if (guessed)
      launch_share_overflow(ranking, output<int64_t>(start_of_tile) + tiles, pairs.values(), stream);
    return {start_of_tile, record_of_pair};
  }

  Tensor sort_by_depth(const Records<float>& records, const Tensor& like) const {
    SortablePairs by_depth(like, records.count());
    launch_depth_keys(records, by_depth.keys(), by_depth.values(), stream);
    return by_depth.sort(31, stream);
  }

  void blend(const Blend<float>& blend, const Images<float>& images) const {
    launch_blend(blend, images, stream);
  }

  void blend_backward(const Blend<float>& blend, const ImageGradients<float>& grads) const {
    launch_blend_backward(blend, grads, stream);
  }
};

}  // namespace

GSST_CUDA_KERNELS(library) { Operators<CudaBackend>::register_in(library); }

}  // namespace gsst::rasterize
