// Launchers of the rasterizer's kernels. None waits for the stream.
#pragma once

#include "rasterize/arguments.h"

namespace gsst::rasterize {

constexpr int kCudaTileSize = 16;

void launch_project(const Scene<float>& scene, float* records, const DetailArrays<float>& details,
                    void* stream);
void launch_project_backward(const Scene<float>& scene, const float* records,
                             const RecordGradients<float>& upstream, const SceneGradients<float>& grads,
                             void* stream);

// A rank is a place in the depth order of all cameras' records, culled ones last.
//
// The nearest ranks whose pairs fit in `capacity` go into the tiles' own lists. Any others go, in order, into
// one shared list, which every tile walks after its own. That is slower, but blends the very same samples.
// So start_of_tile holds each tile's start, the shared list's start and end, and the pairs of all ranks.
struct Ranking {
  const int32_t* record_of_rank;
  const int64_t* start_of_rank;  // [ranks + 1] the pairs of all nearer ranks
  int64_t ranks, capacity;
};

// Binning, in order.
void launch_depth_keys(const Records<float>& records, uint32_t* keys, int32_t* indices, void* stream);
void launch_count_tiles(const Records<float>& records, const TileGrid& grid, const int32_t* record_of_rank,
                        int64_t* pairs_of_rank, void* stream);        // writes one more value, a zero
void launch_clear_keys(uint32_t* keys, int64_t count, void* stream);  // so that unused places sort last
void launch_emit_pairs(const Records<float>& records, const TileGrid& grid, const Ranking& ranking,
                       uint32_t* tile_of_pair, int32_t* record_of_pair, void* stream);
void launch_find_starts(const Ranking& ranking, const uint32_t* tile_of_pair, int tiles,
                        int64_t* start_of_tile, void* stream);
void launch_share_overflow(const Ranking& ranking, int64_t* shared_range, int32_t* record_of_pair,
                           void* stream);

void launch_blend(const Blend<float>& blend, const Images<float>& images, void* stream);
void launch_blend_backward(const Blend<float>& blend, const ImageGradients<float>& grads, void* stream);

}  // namespace gsst::rasterize
