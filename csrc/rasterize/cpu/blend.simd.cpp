// Blending one tile. The tile is an 8x8 grid of 4x4-pixel blocks whose state stays in the L1 cache. Each
// Gaussian in turn visits only the blocks that it touches and that are still open, named by a 64-bit mask,
// with a pixel in each SIMD lane. Its gradient stays in registers until it has visited them all.
#include "rasterize/blend.h"

#include <algorithm>

#include "common/cpu/strided.h"
#include "rasterize/cpu/stages.h"

namespace gsst::rasterize {
namespace {

constexpr int kBlockSide = 4, kBlockPixels = kBlockSide * kBlockSide;
constexpr int kBlocksAcross = kCpuTileSize / kBlockSide, kBlocks = kBlocksAcross * kBlocksAcross;
constexpr int kTilePixels = kBlocks * kBlockPixels;
using BlockMask = uint64_t;
static_assert(kBlocks == 64);

// A tile's pixels are numbered block by block.
constexpr int slot_at(int x, int y) {
  return (y / kBlockSide * kBlocksAcross + x / kBlockSide) * kBlockPixels + y % kBlockSide * kBlockSide +
         x % kBlockSide;
}

template <class T>
struct PixelCenters {
  alignas(64) T x[kTilePixels] = {}, y[kTilePixels] = {};

  constexpr PixelCenters() {
    for (int row = 0; row < kCpuTileSize; ++row) {
      for (int column = 0; column < kCpuTileSize; ++column) {
        x[slot_at(column, row)] = column + T(0.5);
        y[slot_at(column, row)] = row + T(0.5);
      }
    }
  }
};

template <class T>
constexpr PixelCenters<T> kCenters;

template <class T>
struct Tile {
  using V = typename Lanes<T>::Type;
  static constexpr int kPacksPerBlock = kBlockPixels / Lanes<T>::count, kPacks = kBlocks * kPacksPerBlock;

  const Blend<T>& blend;
  const int32_t* list;
  int length, camera, left, top, width, height;

  Tile(const Blend<T>& blend, int index)
      : blend(blend),
        list(blend.record_of_pair + blend.start_of_tile[index]),
        length(int(blend.start_of_tile[index + 1] - blend.start_of_tile[index])),
        camera(blend.grid.camera_of(index)),
        left(blend.grid.left_of(index)),
        top(blend.grid.top_of(index)),
        width(std::min(kCpuTileSize, blend.width - left)),
        height(std::min(kCpuTileSize, blend.height - top)) {}

  // Calls `use(pixel, pack, lane)` for each pixel of the tile that is in the image.
  template <class Use>
  GSST_INLINE void for_each_pixel(const Use& use) const {
    for (int y = 0; y < height; ++y) {
      const int64_t first = blend.pixel_at(camera, left, top + y);
      for (unsigned x = 0; x < unsigned(width); ++x) {
        const unsigned slot = slot_at(0, y) + slot_at(x, 0);
        use(first + x, slot / Lanes<T>::count, slot % Lanes<T>::count);
      }
    }
  }

  // The ellipse at one place in the list, relative to the tile's corner.
  GSST_INLINE Ellipse<T> ellipse_at(int place) const {
    Ellipse<T> ellipse = Ellipse<T>::of_record(blend.records[list[place]]);
    ellipse.x -= left, ellipse.y -= top;
    return ellipse;
  }

  template <int kGroup>
  GSST_INLINE void load_features(int place, int group, V (&features)[kGroup]) const {
    const T* source = blend.records[list[place]] + kFeatures + group * kGroup;
    GSST_UNROLL
    for (int i = 0; i < kGroup; ++i) features[i] = source[i];
  }

  GSST_INLINE void prefetch(int begin) const {
    for (int place = std::max(begin, 0); place < std::min(begin + kLanes, length); ++place) {
      const T* record = blend.records[list[place]];
      __builtin_prefetch(record), __builtin_prefetch(record + kFeatures + kNarrowGroup - 1);
    }
  }

  // The blocks touched by kLanes Gaussians from `begin` on, found with one Gaussian in each lane.
  GSST_INLINE void find_blocks(int begin, BlockMask (&masks)[kLanes]) const {
    const T* records[kLanes];
    for (int lane = 0; lane < kLanes; ++lane)
      records[lane] = blend.records[list[std::min(begin + lane, length - 1)]];
    Ellipse<Pack> ellipse = Ellipse<Pack>::read([&](int field) {
      Floats values;
      GSST_UNROLL
      for (int lane = 0; lane < kLanes; ++lane) values[lane] = float(records[lane][field]);
      return Pack(values);
    });
    ellipse.x -= float(left), ellipse.y -= float(top);
    const Footprint<Pack> footprint(ellipse);
    using Bits = uint32_t __attribute__((vector_size(sizeof(Ints))));
    const auto bits_below = [](Pack bound) {
      return ((Bits{} + 1) << Bits(__builtin_convertvector(bound.lanes, Ints))) - 1;
    };
    Bits halves[2] = {};
    GSST_UNROLL
    for (int row = 0; row < kBlocksAcross; ++row) {
      const CellRange<Pack> range = footprint.columns(row, kBlockSide, kBlockSide, kBlocksAcross);
      halves[row / 4] |= (bits_below(range.end) & ~bits_below(range.first)) << (row % 4 * kBlocksAcross);
    }
    for (int lane = 0; lane < kLanes; ++lane)
      masks[lane] = BlockMask(halves[1][lane]) << 32 | halves[0][lane];
  }

  static GSST_INLINE Sample<V> sample(const Falloff<V>& falloff, int pack) {
    const int slot = pack * Lanes<T>::count;
    return {falloff, Lanes<T>::load(kCenters<T>.x + slot), Lanes<T>::load(kCenters<T>.y + slot)};
  }
};

template <class T, class V>
GSST_INLINE T& lane_of(V& value, unsigned lane) {
  return reinterpret_cast<T*>(&value)[lane];
}

template <int kGroup, class T>
void blend_tile(const Blend<T> blend, int index, int group, const Images<T> images) {
  using V = typename Lanes<T>::Type;
  const Tile<T> tile(blend, index);
  if (tile.length == 0) {
    return tile.for_each_pixel([&](int64_t pixel, unsigned, unsigned) {
      store_pixel<kGroup>(blend, images, tile.camera, pixel, group, T(1), 0, [](int) { return T(0); });
    });
  }
  // Pixels outside the image start with no transmittance, so they count as stopped.
  Pixel<V, kGroup> pixels[Tile<T>::kPacks] = {};
  V ends[Tile<T>::kPacks] = {};
  tile.for_each_pixel(
      [&](int64_t, unsigned pack, unsigned lane) { lane_of<T>(pixels[pack].transmittance, lane) = 1; });

  BlockMask open = ~BlockMask(0), touched[kLanes];
  for (int begin = 0; begin < tile.length && open; begin += kLanes) {
    tile.prefetch(begin + kLanes);
    tile.find_blocks(begin, touched);
    // Blocks close a batch at a time, so that no Gaussian's loop waits for the results of the one before.
    BlockMask stopped = 0;
    for (int place = begin; place < std::min(begin + kLanes, tile.length); ++place) {
      BlockMask blocks = touched[place - begin] & open;
      if (!blocks) continue;
      const Falloff<V> falloff = Falloff<V>::of(tile.ellipse_at(place));
      const V end = T(place + 1);
      V features[kGroup];
      tile.load_features(place, group, features);
      for (; blocks; blocks &= blocks - 1) {
        const int block = __builtin_ctzll(blocks);
        bool goes_on = false;
        GSST_UNROLL
        for (int part = 0; part < Tile<T>::kPacksPerBlock; ++part) {
          const int pack = block * Tile<T>::kPacksPerBlock + part;
          ends[pack] = select(pixels[pack].blend(tile.sample(falloff, pack), features), end, ends[pack]);
          goes_on |= any(pixels[pack].transmittance > V(0));
        }
        stopped |= BlockMask(!goes_on) << block;
      }
    }
    open &= ~stopped;
  }
  tile.for_each_pixel([&](int64_t pixel, unsigned pack, unsigned lane) {
    const int32_t end = int32_t(std::min<int64_t>(lane_of<T>(ends[pack], lane), tile.length));
    store_pixel<kGroup>(blend, images, tile.camera, pixel, group,
                        lane_of<T>(pixels[pack].transmittance, lane), end,
                        [&](int i) { return lane_of<T>(pixels[pack].features[i], lane); });
  });
}

template <int kGroup, bool kGeometry, bool kColor, bool kAbsolute, class T>
void unblend_tile(const Blend<T> blend, int index, int group, const ImageGradients<T> grads,
                  TileGradient<T>& result) {
  using V = typename Lanes<T>::Type;
  using Sums = GradientSums<V, kGroup, kGeometry, kColor, kAbsolute>;
  const Tile<T> tile(blend, index);
  result.records.clear();
  if (tile.length == 0) return;

  PixelGradient<V, kGroup> pixels[Tile<T>::kPacks] = {};
  V ends[Tile<T>::kPacks] = {};
  tile.for_each_pixel([&](int64_t pixel, unsigned pack, unsigned lane) {
    const PixelGradient<T, kGroup> state = load_pixel<kGroup>(blend, grads, tile.camera, pixel, group);
    lane_of<T>(pixels[pack].transmittance, lane) = state.transmittance;
    lane_of<T>(pixels[pack].behind, lane) = state.behind;
    for (int i = 0; i < kGroup; ++i) lane_of<T>(pixels[pack].features[i], lane) = state.features[i];
    lane_of<T>(ends[pack], lane) = T(grads.ends[pixel]);
  });
  int32_t end_of_block[kBlocks];
  for (int block = 0; block < kBlocks; ++block) {
    const T* block_ends = &lane_of<T>(ends[block * Tile<T>::kPacksPerBlock], 0);
    int32_t last = 0;
    for (int i = 0; i < kBlockPixels; ++i) last = std::max(last, int32_t(block_ends[i]));
    end_of_block[block] = last;
  }

  const int end = std::min(tile.length, *std::max_element(end_of_block, end_of_block + kBlocks));
  if (result.sums.size() < size_t(end) * Sums::kCount + kLanes)
    result.sums.resize(size_t(end) * Sums::kCount + kLanes);
  T* next_sums = result.sums.data();
  BlockMask open = 0, touched[kLanes];
  for (int begin = int(round_up(end, kLanes)) - kLanes; begin >= 0; begin -= kLanes) {
    tile.prefetch(begin - kLanes);
    tile.find_blocks(begin, touched);
    for (BlockMask closed = ~open; closed; closed &= closed - 1) {
      const int block = __builtin_ctzll(closed);
      open |= BlockMask(end_of_block[block] > begin) << block;
    }
    for (int place = std::min(begin + kLanes, end) - 1; place >= begin; --place) {
      BlockMask blocks = touched[place - begin] & open;
      if (!blocks) continue;
      const Falloff<V> falloff = Falloff<V>::of(tile.ellipse_at(place));
      const V position = T(place + 1);
      V features[kGroup];
      tile.load_features(place, group, features);
      Sums sums;
      for (; blocks; blocks &= blocks - 1) {
        GSST_UNROLL
        for (int part = 0; part < Tile<T>::kPacksPerBlock; ++part) {
          const int pack = __builtin_ctzll(blocks) * Tile<T>::kPacksPerBlock + part;
          const Sample<V> sample = tile.sample(falloff, pack);
          pixels[pack].unblend(falloff, sample, sample.counts() & (position <= ends[pack]), features, sums);
        }
      }
      sums.finish(falloff);
      sum_each(sums.values, next_sums);
      next_sums += Sums::kCount;
      result.records.push_back(tile.list[place]);
    }
  }
}

}  // namespace

template <SimdLevel kLevel, class T>
void BlendStage<kLevel, T>::forward(const Blend<T>& blend, int tile, int group, const Images<T>& images) {
  const auto run =
      group_width(blend.channels) == kNarrowGroup ? blend_tile<kNarrowGroup, T> : blend_tile<kWideGroup, T>;
  run(blend, tile, group, images);
}

template <SimdLevel kLevel, class T>
void BlendStage<kLevel, T>::backward(const Blend<T>& blend, int tile, int group,
                                     const ImageGradients<T>& grads, TileGradient<T>& result) {
  with_backward_variant(blend.channels, grads, [&](auto width, auto geometry, auto color, auto absolute) {
    unblend_tile<width, geometry, color, absolute>(blend, tile, group, grads, result);
  });
}

template struct BlendStage<kSimdLevel, float>;
#ifdef GSST_SIMD_IS_baseline
template struct BlendStage<kSimdLevel, double>;
#endif

}  // namespace gsst::rasterize
