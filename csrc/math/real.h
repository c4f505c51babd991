// Real<T>: the number type of every formula. It is one SIMD register on a CPU, and one number in a CUDA thread or
// under a compiler without vector extensions. Comparisons give masks, and `select` takes the place of branches.
//
// The build forbids implicit fused multiply-adds, so a*b - b*a is exactly 0 and ties are real ties.
#pragma once

#include <math.h>
#include <string.h>

#include <cstdint>
#include <type_traits>

// ROTLOSS_ISA names a namespace of its own for each instruction set. Without it the linker could keep the AVX2 copy
// of an inline function for every caller.
#if defined(__CUDACC__)
#define ROTLOSS_INLINE __device__ __forceinline__
#define ROTLOSS_UNROLL _Pragma("unroll")
#elif defined(__GNUC__)
#define ROTLOSS_INLINE inline __attribute__((always_inline))
#define ROTLOSS_UNROLL _Pragma("GCC unroll 16")
#else
#define ROTLOSS_INLINE inline
#define ROTLOSS_UNROLL
#endif

#if defined(ROTLOSS_SCALAR) || !defined(__GNUC__)
#define ROTLOSS_BYTES 0
#elif defined(__SSE2__)
// GCC 12 warns about its own AVX-512 header.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop
#if defined(__AVX512F__)
#define ROTLOSS_BYTES 64
#define ROTLOSS_X86(name) _mm512_##name
#elif defined(__AVX2__)
#define ROTLOSS_BYTES 32
#define ROTLOSS_X86(name) _mm256_##name
#else
#define ROTLOSS_BYTES 16
#define ROTLOSS_X86(name) _mm_##name
#endif
#elif defined(__aarch64__)
#include <arm_neon.h>
#define ROTLOSS_BYTES 16
#define ROTLOSS_NEON
#else
#define ROTLOSS_BYTES 0
#endif

namespace rotloss::ROTLOSS_ISA {

template <class T>
struct Real {
  using Scalar = T;
  using Word = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
#if ROTLOSS_BYTES
  typedef T Raw __attribute__((vector_size(ROTLOSS_BYTES)));
  typedef Word Bits __attribute__((vector_size(ROTLOSS_BYTES)));
#else
  using Raw = T;
  using Bits = Word;
#endif
  using Mask = decltype(Raw{} < Raw{});
  static constexpr int kLanes = sizeof(Raw) / sizeof(T);
  static constexpr bool kSingle = sizeof(T) == 4;
  static constexpr int kMantissa = kSingle ? 23 : 52;
  static constexpr Word kBias = kSingle ? 127 : 1023;
  static constexpr Word kSign = Word{1} << (8 * sizeof(T) - 1);

  Raw raw;

  Real() = default;
  // Rounding a literal to T here keeps double precision out of the float kernels.
  template <class Number, class = std::enable_if_t<std::is_arithmetic_v<Number>>>
  ROTLOSS_INLINE Real(Number x) : raw(static_cast<T>(x) - Raw{}) {}

  // Reinterprets a Raw or a Bits.
  template <class Same>
  static ROTLOSS_INLINE Real of(Same x) {
    static_assert(sizeof(Same) == sizeof(Raw));
    Real result;
    memcpy(&result.raw, &x, sizeof x);
    return result;
  }
  ROTLOSS_INLINE Bits bits() const {
    Bits result;
    memcpy(&result, &raw, sizeof raw);
    return result;
  }

  friend ROTLOSS_INLINE Real operator-(Real a) { return of(-a.raw); }
  friend ROTLOSS_INLINE Real operator+(Real a, Real b) { return of(a.raw + b.raw); }
  friend ROTLOSS_INLINE Real operator-(Real a, Real b) { return of(a.raw - b.raw); }
  friend ROTLOSS_INLINE Real operator*(Real a, Real b) { return of(a.raw * b.raw); }
  friend ROTLOSS_INLINE Real operator/(Real a, Real b) { return of(a.raw / b.raw); }
  friend ROTLOSS_INLINE Mask operator<(Real a, Real b) { return a.raw < b.raw; }
  friend ROTLOSS_INLINE Mask operator>(Real a, Real b) { return a.raw > b.raw; }
  friend ROTLOSS_INLINE Mask operator<=(Real a, Real b) { return a.raw <= b.raw; }
  friend ROTLOSS_INLINE Mask operator>=(Real a, Real b) { return a.raw >= b.raw; }
  friend ROTLOSS_INLINE Mask operator==(Real a, Real b) { return a.raw == b.raw; }
  friend ROTLOSS_INLINE Mask operator!=(Real a, Real b) { return a.raw != b.raw; }

  // Bit i is set where lane i of the mask is.
  static ROTLOSS_INLINE unsigned lanes(Mask mask) {
#if ROTLOSS_BYTES == 64
    return kSingle ? _mm512_movepi32_mask((__m512i)mask) : _mm512_movepi64_mask((__m512i)mask);
#elif ROTLOSS_BYTES == 32
    return kSingle ? _mm256_movemask_ps((__m256)mask) : _mm256_movemask_pd((__m256d)mask);
#elif defined(ROTLOSS_X86)
    return kSingle ? _mm_movemask_ps((__m128)mask) : _mm_movemask_pd((__m128d)mask);
#elif ROTLOSS_BYTES
    unsigned result = 0;
    for (int i = 0; i < kLanes; ++i) result |= mask[i] & (1u << i);
    return result;
#else
    return mask;
#endif
  }
  static ROTLOSS_INLINE bool any(Mask mask) { return lanes(mask) != 0; }
};

template <class T>
ROTLOSS_INLINE Real<T> select(typename Real<T>::Mask mask, Real<T> yes, Real<T> no) {
  return Real<T>::of(mask ? yes.raw : no.raw);
}

// x where the mask is set, and 0 elsewhere, even if x is NaN there.
template <class T>
ROTLOSS_INLINE Real<T> only(typename Real<T>::Mask mask, Real<T> x) {
  return select(mask, x, Real<T>(0));
}

// sqrt, min, max and fma, for each T. What min and max make of NaN differs between machines; no formula relies on it.
#if defined(ROTLOSS_X86)
#define ROTLOSS_NATIVE(name, x86, neon, libm) ROTLOSS_X86(name##_##x86)
#elif defined(ROTLOSS_NEON)
#define ROTLOSS_NATIVE(name, x86, neon, libm) v##name##q_##neon
#endif

#if ROTLOSS_BYTES
#define ROTLOSS_SQRT(x86, neon, libm) ROTLOSS_NATIVE(sqrt, x86, neon, libm)(a.raw)
#define ROTLOSS_PICK(name, order, x86, neon, libm) ROTLOSS_NATIVE(name, x86, neon, libm)(a.raw, b.raw)
#else
#define ROTLOSS_SQRT(x86, neon, libm) ::sqrt##libm(a.raw)
#define ROTLOSS_PICK(name, order, x86, neon, libm) (a.raw order b.raw ? a.raw : b.raw)
#endif

#if defined(ROTLOSS_X86) && defined(__FMA__)
#define ROTLOSS_FMA(x86, neon, libm) ROTLOSS_X86(fmadd_##x86)(a.raw, b.raw, c.raw)
#elif defined(ROTLOSS_NEON)
#define ROTLOSS_FMA(x86, neon, libm) vfmaq_##neon(c.raw, a.raw, b.raw)
#elif defined(__CUDACC__)
#define ROTLOSS_FMA(x86, neon, libm) ::fma##libm(a.raw, b.raw, c.raw)
#else
#define ROTLOSS_FMA(x86, neon, libm) (a.raw * b.raw + c.raw)
#endif

#define ROTLOSS_PRIMITIVES(V, x86, neon, libm)                                            \
  ROTLOSS_INLINE V sqrt(V a) { return V::of(ROTLOSS_SQRT(x86, neon, libm)); }             \
  ROTLOSS_INLINE V min(V a, V b) { return V::of(ROTLOSS_PICK(min, <, x86, neon, libm)); } \
  ROTLOSS_INLINE V max(V a, V b) { return V::of(ROTLOSS_PICK(max, >, x86, neon, libm)); } \
  ROTLOSS_INLINE V fma(V a, V b, V c) { return V::of(ROTLOSS_FMA(x86, neon, libm)); }
ROTLOSS_PRIMITIVES(Real<float>, ps, f32, f)
ROTLOSS_PRIMITIVES(Real<double>, pd, f64, )

template <class T>
ROTLOSS_INLINE Real<T> abs(Real<T> x) {
  return Real<T>::of(x.bits() & ~Real<T>::kSign);
}

// x, negated where `by` has its sign bit set.
template <class T>
ROTLOSS_INLINE Real<T> flip(Real<T> x, Real<T> by) {
  return Real<T>::of(x.bits() ^ (by.bits() & Real<T>::kSign));
}

// -1, 0 or 1.
template <class T>
ROTLOSS_INLINE Real<T> sign(Real<T> x) {
  return only(x != 0, flip(Real<T>(1), x));
}

template <class T>
ROTLOSS_INLINE Real<T> clamp(Real<T> x, Real<T> low, Real<T> high) {
  return min(max(x, low), high);
}

template <class T>
ROTLOSS_INLINE Real<T> square(Real<T> x) {
  return x * x;
}

// 1/x, or 0 where x is not safely above 0.
template <class T>
ROTLOSS_INLINE Real<T> reciprocal_or_zero(Real<T> x) {
  return only(x > 1e-30, 1 / x);
}

}  // namespace rotloss::ROTLOSS_ISA
