// `Pack`: as many floats as the SIMD level of this translation unit holds, with the vocabulary of
// common/scalar.h. For `*.simd.cpp` files only.
#pragma once

#include <cstring>

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "common/cpu/dispatch.h"
#include "common/scalar.h"

namespace gsst {
inline namespace GSST_SIMD_LEVEL {

#if defined(__AVX512F__)
constexpr int kLanes = 16;
#elif defined(__AVX2__)
constexpr int kLanes = 8;
#else
constexpr int kLanes = 4;
#endif

using Floats = float __attribute__((vector_size(kLanes * 4)));
using Ints = int32_t __attribute__((vector_size(kLanes * 4)));

struct Mask {
#ifdef __AVX512F__
  __mmask16 lanes;
  friend GSST_INLINE Mask operator&(Mask a, Mask b) { return {_kand_mask16(a.lanes, b.lanes)}; }
  friend GSST_INLINE Mask operator|(Mask a, Mask b) { return {_kor_mask16(a.lanes, b.lanes)}; }
#else
  Ints lanes;
  friend GSST_INLINE Mask operator&(Mask a, Mask b) { return {a.lanes & b.lanes}; }
  friend GSST_INLINE Mask operator|(Mask a, Mask b) { return {a.lanes | b.lanes}; }
#endif
};

struct Pack {
  Floats lanes;

  Pack() = default;
  GSST_INLINE Pack(Floats values) : lanes(values) {}
  GSST_INLINE Pack(float value) : lanes(value - Floats{}) {}

  friend GSST_INLINE Pack operator+(Pack a, Pack b) { return a.lanes + b.lanes; }
  friend GSST_INLINE Pack operator-(Pack a, Pack b) { return a.lanes - b.lanes; }
  friend GSST_INLINE Pack operator*(Pack a, Pack b) { return a.lanes * b.lanes; }
  friend GSST_INLINE Pack operator/(Pack a, Pack b) { return a.lanes / b.lanes; }
  GSST_INLINE Pack operator-() const { return -lanes; }
  GSST_INLINE void operator+=(Pack other) { lanes += other.lanes; }
  GSST_INLINE void operator-=(Pack other) { lanes -= other.lanes; }
  GSST_INLINE void operator*=(Pack other) { lanes *= other.lanes; }

#ifdef __AVX512F__
  friend GSST_INLINE Mask operator<(Pack a, Pack b) {
    return {_mm512_cmp_ps_mask(a.lanes, b.lanes, _CMP_LT_OQ)};
  }
  friend GSST_INLINE Mask operator<=(Pack a, Pack b) {
    return {_mm512_cmp_ps_mask(a.lanes, b.lanes, _CMP_LE_OQ)};
  }
#else
  friend GSST_INLINE Mask operator<(Pack a, Pack b) { return {a.lanes < b.lanes}; }
  friend GSST_INLINE Mask operator<=(Pack a, Pack b) { return {a.lanes <= b.lanes}; }
#endif
  friend GSST_INLINE Mask operator>(Pack a, Pack b) { return b < a; }
  friend GSST_INLINE Mask operator>=(Pack a, Pack b) { return b <= a; }
};

GSST_INLINE Pack select(Mask condition, Pack yes, Pack no) {
#ifdef __AVX512F__
  return Floats(_mm512_mask_blend_ps(condition.lanes, no.lanes, yes.lanes));
#elif defined(__AVX2__)
  return Floats(_mm256_blendv_ps(no.lanes, yes.lanes, __m256(condition.lanes)));
#else
  return Floats((condition.lanes & Ints(yes.lanes)) | (~condition.lanes & Ints(no.lanes)));
#endif
}

GSST_INLINE bool any(Mask condition) {
#if defined(__AVX512F__)
  return condition.lanes != 0;
#elif defined(__AVX2__)
  return _mm256_movemask_ps(__m256(condition.lanes)) != 0;
#elif defined(__x86_64__)
  return _mm_movemask_ps(__m128(condition.lanes)) != 0;
#else
  return (condition.lanes[0] | condition.lanes[1] | condition.lanes[2] | condition.lanes[3]) != 0;
#endif
}

// The zero-masking forms with a full mask compile to the plain instructions, without gcc 12's false
// warnings about their undefined operand.
#if defined(__AVX512F__)
GSST_INLINE Pack lesser(Pack a, Pack b) { return Floats(_mm512_maskz_min_ps(0xffff, a.lanes, b.lanes)); }
GSST_INLINE Pack greater(Pack a, Pack b) { return Floats(_mm512_maskz_max_ps(0xffff, a.lanes, b.lanes)); }
GSST_INLINE Pack sqrt(Pack x) { return Floats(_mm512_maskz_sqrt_ps(0xffff, x.lanes)); }
#elif defined(__AVX2__)
GSST_INLINE Pack lesser(Pack a, Pack b) { return Floats(_mm256_min_ps(a.lanes, b.lanes)); }
GSST_INLINE Pack greater(Pack a, Pack b) { return Floats(_mm256_max_ps(a.lanes, b.lanes)); }
GSST_INLINE Pack sqrt(Pack x) { return Floats(_mm256_sqrt_ps(x.lanes)); }
#else
GSST_INLINE Pack lesser(Pack a, Pack b) { return select(a < b, a, b); }
GSST_INLINE Pack greater(Pack a, Pack b) { return select(a > b, a, b); }
GSST_INLINE Pack sqrt(Pack x) {
  for (int lane = 0; lane < kLanes; ++lane) x.lanes[lane] = std::sqrt(x.lanes[lane]);
  return x;
}
#endif

GSST_INLINE Pack abs(Pack x) { return Floats(Ints(x.lanes) & 0x7fffffff); }
GSST_INLINE Pack fast_reciprocal(Pack x) { return 1.f / x; }

// 2^x to about 2e-7. Below -126 the result is some value under 2^-125; above 126 it is undefined.
GSST_INLINE Pack fast_exp2(Pack x) {
#ifdef __AVX512F__
  const Pack fraction =
      Floats(_mm512_maskz_reduce_ps(0xffff, x.lanes, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC));
#else
  x = greater(Pack(-126.f), x);
  const Ints biased_floor = __builtin_convertvector(x.lanes + 127.f, Ints);
  const Pack fraction = x.lanes - __builtin_convertvector(biased_floor - 127, Floats);
#endif
  // Minimax polynomial for 2^f on 0..1, in three independent pieces to keep its latency short.
  const Pack square = fraction * fraction;
  const Pack low = 1.f + fraction * 0.69315131f, middle = 0.24016445f + fraction * 0.05579991f;
  const Pack power = low + square * (middle + square * (0.00901703f + fraction * 0.00186713f));
#ifdef __AVX512F__
  return Floats(_mm512_maskz_scalef_ps(0xffff, power.lanes, x.lanes));
#else
  return power.lanes * Floats(biased_floor << 23);
#endif
}

// Saturates near 1e-38 and 1e38. NaN stays NaN.
GSST_INLINE Pack exp(Pack x) {
  return fast_exp2(lesser(Pack(126.f), greater(Pack(-126.f), x * 1.44269504f)));
}

// For positive, finite, normal x.
GSST_INLINE Pack log(Pack x) {
  constexpr int32_t kBitsOfRootHalf = 0x3f3504f3;
  const Ints exponent = (Ints(x.lanes) - kBitsOfRootHalf) >> 23;
  const Pack mantissa = Floats(Ints(x.lanes) - exponent * (1 << 23));  // in sqrt(1/2)..sqrt(2)
  const Pack ratio = (mantissa - 1.f) / (mantissa + 1.f), square = ratio * ratio;
  const Pack series = 2.f + square * (2.f / 3 + square * (2.f / 5 + square * (2.f / 7 + square * (2.f / 9))));
  return ratio * series + Pack(__builtin_convertvector(exponent, Floats)) * 0.69314718f;
}

// For |x| under 2^31.
GSST_INLINE Pack ceil(Pack x) {
  const Pack truncated = __builtin_convertvector(__builtin_convertvector(x.lanes, Ints), Floats);
  return select(truncated < x, truncated + 1.f, truncated);
}

// For x of zero or more, to about 3e-7.
GSST_INLINE Pack atan(Pack x) {
  // Turning by an eighth or a quarter of a circle leaves a tangent within tan(pi / 8).
  const Mask eighth = x > 0.41421356f, quarter = x > 2.41421356f;
  const Pack turn = select(quarter, 1.57079633f, select(eighth, 0.78539816f, 0.f));
  const Pack rest =
      select(quarter, -1.f, select(eighth, x - 1.f, x)) / select(quarter, x, select(eighth, x + 1.f, 1.f));
  Pack series = 0.f;
  GSST_UNROLL
  for (int power = 17; power > 0; power -= 2) series = 1.f / power - rest * rest * series;
  return turn + rest * series;
}

// `Lanes<T>::Type` is how a loop holds values of type T: floats a pack at a time, doubles one by one.
template <class T>
struct Lanes {
  using Type = std::conditional_t<std::is_same_v<T, float>, Pack, T>;
  static constexpr int count = sizeof(Type) / sizeof(T);

  static GSST_INLINE Type load(const T* source) {
    Type value;
    std::memcpy(&value, source, sizeof value);
    return value;
  }

  static GSST_INLINE void store(T* target, Type value) { std::memcpy(target, &value, sizeof value); }

  static GSST_INLINE T sum(Type value) {
    T values[count];
    store(values, value);
    GSST_UNROLL
    for (int half = count / 2; half > 0; half /= 2) {
      for (int lane = 0; lane < half; ++lane) values[lane] += values[lane + half];
    }
    return values[0];
  }
};

}  // namespace GSST_SIMD_LEVEL
}  // namespace gsst
