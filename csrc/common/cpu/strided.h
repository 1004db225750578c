// Moving between rows in memory and SIMD lanes. For `*.simd.cpp` files only.
#pragma once

#include <algorithm>
#include <utility>

#include "common/cpu/simd.h"

namespace gsst {
inline namespace GSST_SIMD_LEVEL {

// Consecutive rows of row-major arrays, one in each lane. Lanes past the last row read as zero.
template <class T>
class PackedRows {
 public:
  using Value = typename Lanes<T>::Type;

  PackedRows(int64_t first, int64_t end)
      : first_(first), count_(int(std::min<int64_t>(end - first, kCount))) {}

  GSST_INLINE Value load(const T* array, int stride, int column) const {
    const T* source = array + first_ * stride + column;
    if (__builtin_expect(count_ < kCount, false)) return load_some(source, stride, count_);
    return load_all(source, stride, std::make_integer_sequence<int64_t, kCount>());
  }

  // Fetches the start of each row. Loading a column otherwise waits for a cache line in every lane at once.
  GSST_INLINE void prefetch(const T* array, int stride) const {
    for (int lane = 0; lane < count_; ++lane) __builtin_prefetch(array + (first_ + lane) * stride);
  }

  template <class Stored>
  GSST_INLINE void store(Stored* array, int stride, int column, Value value) const {
    Stored* target = array + first_ * stride + column;
    T values[kCount];
    Lanes<T>::store(values, value);
    for (int lane = 0; lane < count_; ++lane) target[int64_t(lane) * stride] = Stored(values[lane]);
  }

  // Stores neighbouring columns a row at a time, which is kinder to the cache than a column at a time.
  GSST_INLINE void store_columns(T* array, int stride, int column, const Value* columns, int width) const {
    const T* values = reinterpret_cast<const T*>(columns);
    for (int lane = 0; lane < count_; ++lane) {
      T* target = array + (first_ + lane) * stride + column;
      for (int i = 0; i < width; ++i) target[i] = values[i * kCount + lane];
    }
  }

  GSST_INLINE void store_four(T* array, int stride, int column, Value a, Value b, Value c, Value d) const {
    const Value columns[] = {a, b, c, d};
    store_columns(array, stride, column, columns, 4);
  }

 private:
  static constexpr int kCount = Lanes<T>::count;

  template <int64_t... kLane>
  static GSST_INLINE Value load_all(const T* source, int64_t stride,
                                    std::integer_sequence<int64_t, kLane...>) {
    if constexpr (kCount == 1) {
      return *source;
    } else {
      return Floats{source[kLane * stride]...};
    }
  }

  __attribute__((noinline, cold, pure)) static Value load_some(const T* source, int64_t stride, int count) {
    T values[kCount] = {};
    for (int lane = 0; lane < count; ++lane) values[lane] = source[lane * stride];
    return Lanes<T>::load(values);
  }

  int64_t first_;
  int count_;
};

// The sums of neighbouring lanes: those of `a`, then those of `b`.
template <int... kLane>
GSST_INLINE Pack add_neighbours(Pack a, Pack b, std::integer_sequence<int, kLane...>) {
#ifdef __clang__
  return __builtin_shufflevector(a.lanes, b.lanes, (2 * kLane)...) +
         __builtin_shufflevector(a.lanes, b.lanes, (2 * kLane + 1)...);
#else
  return __builtin_shuffle(a.lanes, b.lanes, Ints{(2 * kLane)...}) +
         __builtin_shuffle(a.lanes, b.lanes, Ints{(2 * kLane + 1)...});
#endif
}

// sums[i] = the sum over the lanes of values[i]. Folding packs in pairs takes about one step a value, where
// summing each alone takes four. It may write up to kLanes - 1 floats past sums[kCount - 1].
template <int kCount, int kWidth = kLanes>
GSST_INLINE void sum_each(const Pack (&values)[kCount], float* sums) {
  if constexpr (kWidth == 1) {
    std::memcpy(sums, values, sizeof values);
  } else {
    Pack folded[(kCount + 1) / 2];
    GSST_UNROLL
    for (int i = 0; i < kCount; i += 2) {
      folded[i / 2] = add_neighbours(values[i], values[std::min(i + 1, kCount - 1)],
                                     std::make_integer_sequence<int, kLanes>());
    }
    sum_each<(kCount + 1) / 2, kWidth / 2>(folded, sums);
  }
}

template <int kCount>
GSST_INLINE void sum_each(const double (&values)[kCount], double* sums) {
  std::memcpy(sums, values, sizeof values);
}

}  // namespace GSST_SIMD_LEVEL
}  // namespace gsst
