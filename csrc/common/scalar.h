// The vocabulary of the shared maths, for float and double. common/cpu/simd.h gives the same for SIMD packs,
// so one templated formula serves CUDA threads, CPU lanes and float64 checks.
#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

#ifdef __CUDACC__
#define GSST_INLINE __host__ __device__ __forceinline__
#define GSST_UNROLL _Pragma("unroll")
#else
#define GSST_INLINE inline __attribute__((always_inline))
#define GSST_UNROLL _Pragma("GCC unroll 32")
#endif

namespace gsst {

template <class T>
using IfScalar = std::enable_if_t<std::is_arithmetic_v<T>, T>;

template <class T>
GSST_INLINE IfScalar<T> select(bool condition, T yes, T no) {
  return condition ? yes : no;
}

// Both give `b` when either value is NaN, as the SIMD instructions do.
template <class T>
GSST_INLINE IfScalar<T> lesser(T a, T b) {
  return a < b ? a : b;
}

template <class T>
GSST_INLINE IfScalar<T> greater(T a, T b) {
  return a > b ? a : b;
}

// NaN becomes `low`.
template <class T>
GSST_INLINE T clamp(T value, T low, T high) {
  return lesser(greater(value, low), high);
}

GSST_INLINE bool any(bool condition) { return condition; }

using std::abs;
using std::atan;
using std::ceil;
using std::exp;
using std::log;
using std::sqrt;

// 2^x to about 2e-7, for x in -126..126.
GSST_INLINE double fast_exp2(double x) { return std::exp2(x); }
GSST_INLINE float fast_exp2(float x) {
#ifdef __CUDA_ARCH__
  float result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
#else
  return std::exp2(x);
#endif
}

// 1/x to about 2e-7, for normal x.
GSST_INLINE double fast_reciprocal(double x) { return 1 / x; }
GSST_INLINE float fast_reciprocal(float x) {
#ifdef __CUDA_ARCH__
  float result;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
#else
  return 1 / x;
#endif
}

GSST_INLINE constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
GSST_INLINE constexpr int64_t round_up(int64_t a, int64_t b) { return ceil_div(a, b) * b; }

}  // namespace gsst
