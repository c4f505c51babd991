// All that depends on the instruction set: the type of a register, and the few operations that have no operator. A
// CUDA thread, and a compiler without vector extensions, have registers of one number.
#pragma once

#include <math.h>
#include <string.h>

#include <cstdint>
#include <type_traits>

#if defined(__CUDACC__)
#define ROTLOSS_INLINE __device__ __forceinline__
#define ROTLOSS_OUTLINE __device__ __attribute__((noinline))
#define ROTLOSS_UNROLL _Pragma("unroll")
#define ROTLOSS_TABLE static __constant__ const
#elif defined(__GNUC__)
#ifdef ROTLOSS_PLAIN_INLINE  // for clang and for sanitizers; see CMakeLists.txt
#define ROTLOSS_INLINE inline
#else
#define ROTLOSS_INLINE inline __attribute__((always_inline))
#endif
#define ROTLOSS_OUTLINE __attribute__((noinline))
#define ROTLOSS_UNROLL _Pragma("GCC unroll 16")
#define ROTLOSS_TABLE constexpr
#else
#define ROTLOSS_INLINE inline
#define ROTLOSS_OUTLINE
#define ROTLOSS_UNROLL
#define ROTLOSS_TABLE constexpr
#endif

#ifdef __GNUC__
#define ROTLOSS_USUALLY(condition) __builtin_expect(condition, 1)
#else
#define ROTLOSS_USUALLY(condition) (condition)
#endif

#if defined(ROTLOSS_SCALAR)
#define ROTLOSS_BYTES 0
#elif defined(__aarch64__)
#include <arm_neon.h>
#define ROTLOSS_BYTES 16
#else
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
#endif

// Is a tandem of registers, below, worth its code? Hardly a machine still runs SSE2.
#if ROTLOSS_BYTES > 16 || (ROTLOSS_BYTES && defined(__aarch64__))
#define ROTLOSS_TANDEM 1
#else
#define ROTLOSS_TANDEM 0
#endif

// ROTLOSS_ISA names a namespace of its own for each instruction set. Without it the linker could keep the AVX2 copy
// of an inline function for every caller.
namespace rotloss::ROTLOSS_ISA::native {

#if ROTLOSS_BYTES
typedef float Floats __attribute__((vector_size(ROTLOSS_BYTES)));
typedef double Doubles __attribute__((vector_size(ROTLOSS_BYTES)));
typedef std::uint32_t FloatBits __attribute__((vector_size(ROTLOSS_BYTES)));
typedef std::uint64_t DoubleBits __attribute__((vector_size(ROTLOSS_BYTES)));
#else
using Floats = float;
using Doubles = double;
using FloatBits = std::uint32_t;
using DoubleBits = std::uint64_t;
#endif

template <class To, class From>
ROTLOSS_INLINE void reinterpret(To& to, From from) {
  static_assert(sizeof to == sizeof from);
  memcpy(&to, &from, sizeof to);
}

template <class Mask, class R>
ROTLOSS_INLINE R select(Mask mask, R yes, R no) {
  return mask ? yes : no;
}

// What min and max make of NaN differs between machines; no formula relies on it.
#define ROTLOSS_DEFINE(R, root, least, greatest, fused) \
  ROTLOSS_INLINE R sqrt(R a) { return root; }           \
  ROTLOSS_INLINE R min(R a, R b) { return least; }      \
  ROTLOSS_INLINE R max(R a, R b) { return greatest; }   \
  ROTLOSS_INLINE R fma(R a, R b, R c) { return fused; }

// clang-format off
#if defined(ROTLOSS_X86) && defined(__FMA__)
ROTLOSS_DEFINE(Floats, ROTLOSS_X86(sqrt_ps)(a), ROTLOSS_X86(min_ps)(a, b), ROTLOSS_X86(max_ps)(a, b), ROTLOSS_X86(fmadd_ps)(a, b, c))
ROTLOSS_DEFINE(Doubles, ROTLOSS_X86(sqrt_pd)(a), ROTLOSS_X86(min_pd)(a, b), ROTLOSS_X86(max_pd)(a, b), ROTLOSS_X86(fmadd_pd)(a, b, c))
#elif defined(ROTLOSS_X86)
ROTLOSS_DEFINE(Floats, _mm_sqrt_ps(a), _mm_min_ps(a, b), _mm_max_ps(a, b), a * b + c)
ROTLOSS_DEFINE(Doubles, _mm_sqrt_pd(a), _mm_min_pd(a, b), _mm_max_pd(a, b), a * b + c)
#elif ROTLOSS_BYTES
ROTLOSS_DEFINE(Floats, vsqrtq_f32(a), vminq_f32(a, b), vmaxq_f32(a, b), vfmaq_f32(c, a, b))
ROTLOSS_DEFINE(Doubles, vsqrtq_f64(a), vminq_f64(a, b), vmaxq_f64(a, b), vfmaq_f64(c, a, b))
#elif defined(__CUDACC__)
ROTLOSS_DEFINE(float, ::sqrtf(a), ::fminf(a, b), ::fmaxf(a, b), ::fmaf(a, b, c))
ROTLOSS_DEFINE(double, ::sqrt(a), ::fmin(a, b), ::fmax(a, b), ::fma(a, b, c))
#else
ROTLOSS_DEFINE(float, ::sqrtf(a), a < b ? a : b, a > b ? a : b, a * b + c)
ROTLOSS_DEFINE(double, ::sqrt(a), a < b ? a : b, a > b ? a : b, a * b + c)
#endif
#undef ROTLOSS_DEFINE
// clang-format on

// Bit i is set where lane i of the mask is.
template <class Mask>
ROTLOSS_INLINE unsigned lane_bits(Mask mask) {
#if ROTLOSS_BYTES == 64
  return sizeof mask[0] == 4 ? _mm512_movepi32_mask((__m512i)mask) : _mm512_movepi64_mask((__m512i)mask);
#elif defined(ROTLOSS_X86)
  return sizeof mask[0] == 4 ? ROTLOSS_X86(movemask_ps)((Floats)mask) : ROTLOSS_X86(movemask_pd)((Doubles)mask);
#elif ROTLOSS_BYTES
  unsigned result = 0;
  for (unsigned i = 0; i < sizeof mask / sizeof mask[0]; ++i) result |= mask[i] & (1u << i);
  return result;
#else
  return mask;
#endif
}

// Two registers that act as one. A loss is a long chain of dependent instructions, and two such chains side by side
// keep a processor about a quarter busier.
template <class R>
struct Tandem {
  R first, second;
};

#define ROTLOSS_OPERATOR(op)                                                               \
  template <class R>                                                                       \
  ROTLOSS_INLINE auto operator op(Tandem<R> a, Tandem<R> b) {                              \
    return Tandem<decltype(a.first op b.first)>{a.first op b.first, a.second op b.second}; \
  }                                                                                        \
  template <class R, class Number>                                                         \
  ROTLOSS_INLINE Tandem<R> operator op(Tandem<R> a, Number b) {                            \
    return {a.first op b, a.second op b};                                                  \
  }                                                                                        \
  template <class R, class Number>                                                         \
  ROTLOSS_INLINE Tandem<R> operator op(Number a, Tandem<R> b) {                            \
    return {a op b.first, a op b.second};                                                  \
  }
// clang-format off
ROTLOSS_OPERATOR(+) ROTLOSS_OPERATOR(-) ROTLOSS_OPERATOR(*) ROTLOSS_OPERATOR(/)
ROTLOSS_OPERATOR(<) ROTLOSS_OPERATOR(<=) ROTLOSS_OPERATOR(==) ROTLOSS_OPERATOR(!=)
ROTLOSS_OPERATOR(&) ROTLOSS_OPERATOR(|) ROTLOSS_OPERATOR(^) ROTLOSS_OPERATOR(<<) ROTLOSS_OPERATOR(>>)
#undef ROTLOSS_OPERATOR

#define ROTLOSS_BOTH(name)                                       \
  template <class R, class... More>                              \
  ROTLOSS_INLINE auto name(Tandem<R> a, Tandem<More>... more) {      \
    using Result = decltype(name(a.first, more.first...));       \
    return Tandem<Result>{name(a.first, more.first...), name(a.second, more.second...)}; \
  }
ROTLOSS_BOTH(sqrt) ROTLOSS_BOTH(min) ROTLOSS_BOTH(max) ROTLOSS_BOTH(fma)
#undef ROTLOSS_BOTH

template <class R>
ROTLOSS_INLINE Tandem<R> operator-(Tandem<R> a) {
  return {-a.first, -a.second};
}
// clang-format on

template <class Mask>
ROTLOSS_INLINE Tandem<Mask> operator!(Tandem<Mask> a) {
  return {!a.first, !a.second};
}
template <class Mask, class R>
ROTLOSS_INLINE Tandem<R> select(Tandem<Mask> mask, Tandem<R> yes, Tandem<R> no) {
  return {select(mask.first, yes.first, no.first), select(mask.second, yes.second, no.second)};
}
template <class To, class From>
ROTLOSS_INLINE void reinterpret(Tandem<To>& to, Tandem<From> from) {
  reinterpret(to.first, from.first);
  reinterpret(to.second, from.second);
}
template <class Mask>
ROTLOSS_INLINE unsigned lane_bits(Tandem<Mask> mask) {
  return lane_bits(mask.first) | lane_bits(mask.second) << (sizeof mask.first / sizeof mask.first[0]);
}

}  // namespace rotloss::ROTLOSS_ISA::native
