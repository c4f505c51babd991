// sin, cos, log, exp and atan2 as short series, because libm does not vectorise. Each is good to a few units in the
// last place.
#pragma once

#include "math/real.h"

namespace rotloss::ROTLOSS_ISA {

constexpr double kPi = 3.14159265358979323846;

template <int N>
constexpr double kFactorial = N * kFactorial<N - 1>;
template <>
inline constexpr double kFactorial<0> = 1;

// Coefficient K of each series.
template <int K>
struct SinTerm {  // (x - sin x) / x^3 in -x^2
  static constexpr double value = 1 / kFactorial<2 * K + 3>;
};
template <int K>
struct CosTerm {  // (1 - cos x) / x^2 in -x^2
  static constexpr double value = 1 / kFactorial<2 * K + 2>;
};
template <int K>
struct ExpTerm {  // (exp x - 1) / x in x
  static constexpr double value = 1 / kFactorial<K + 1>;
};
template <int K>
struct LogTerm {  // 2 (atanh x - x) / x^3 in x^2
  static constexpr double value = 2.0 / (2 * K + 3);
};
template <int K>
struct AtanTerm {  // atan(x) / x in -x^2
  static constexpr double value = 1.0 / (2 * K + 1);
};

template <template <int> class Term, int K, int End, class V>
ROTLOSS_INLINE V every_other_term(V x2) {
  constexpr auto coefficient = static_cast<typename V::Scalar>(Term<K>::value);
  if constexpr (K + 2 >= End) {
    return coefficient;
  } else {
    return fma(every_other_term<Term, K + 2, End>(x2), x2, V(coefficient));
  }
}

// Even and odd terms are summed apart, which halves the chain of dependent instructions.
template <template <int> class Term, int FloatTerms, int DoubleTerms, class V>
ROTLOSS_INLINE V series(V x) {
  constexpr int terms = V::kIsFloat32 ? FloatTerms : DoubleTerms;
  const V x2 = x * x;
  return fma(every_other_term<Term, 1, terms>(x2), x, every_other_term<Term, 0, terms>(x2));
}

// Adding this rounds a small number to an integer, and leaves the integer in the low bits.
template <class V>
ROTLOSS_INLINE V rounder() {
  return V::kIsFloat32 ? V(0x1.8p23) : V(0x1.8p52);
}

// The nearest integer, ties to even.
template <class V>
ROTLOSS_INLINE V nearest_integer(V x) {
  const V whole = V::kIsFloat32 ? V(0x1p23) : V(0x1p52);
  return select(abs(x) < whole, flip((abs(x) + whole) - whole, x), x);
}

// The power of two in (x/2, x], and the reciprocal of such a power.
template <class V>
ROTLOSS_INLINE V floor_power_of_two(V x) {
  return V::of(x.bits() >> V::kMantissa << V::kMantissa);
}
template <class V>
ROTLOSS_INLINE V invert_power_of_two(V x) {
  return V::of((2 * V::kBias << V::kMantissa) - x.bits());
}

constexpr double kLargeAngle = 3000;

// 1/(2 pi) in binary, after a word of zeros.
ROTLOSS_TABLE std::uint64_t kTurnsPerRadian[] = {
    0x0000000000000000, 0x28BE60DB9391054A, 0x7F09D5F47D4D3770, 0x36D8A5664F10E410, 0x7F9458EAF7AEF158,
    0x6DC91B8E909374B8, 0x01924BBA82746487, 0x3F877AC72C4A69CF, 0xBA208D7D4BAED121, 0x3A671C09AD17DF90,
    0x4E64758E60D4CE7D, 0x272117E2EF7E4A0E, 0xC7FE25FFF7816603, 0xFBCBC462D6829B47, 0xDB4D9FB3C9F2C26D,
    0xD3D18FD9A797FA8B, 0x5D49EEB1FAF97C5E, 0xCF41CE7DE294A4BA};

// A finite angle above kLargeAngle, less whole turns. A byte of its mantissa with weight 2^e adds to the fraction of a
// turn only through the bits of 1/(2 pi) that follow bit e, and unsigned overflow drops the whole turns.
template <class T>
ROTLOSS_OUTLINE T drop_turns(T angle) {
  using V = Real<T>;
  constexpr typename V::Word one = typename V::Word{1} << V::kMantissa;
  typename V::Word bits;
  native::reinterpret(bits, angle);
  int skip = static_cast<int>((bits & ~V::kSign) >> V::kMantissa) - static_cast<int>(V::kBias) - V::kMantissa + 64;
  std::uint64_t turn = 0;
  for (auto mantissa = bits % one + one; mantissa; mantissa >>= 8, skip += 8) {
    const std::uint64_t high = kTurnsPerRadian[skip / 64], low = kTurnsPerRadian[skip / 64 + 1];
    turn += (mantissa & 255) * (high << skip % 64 | low >> 1 >> (63 - skip % 64));
  }
  const T reduced = static_cast<T>(static_cast<std::int64_t>(turn)) * static_cast<T>(2 * kPi * 0x1p-64);
  return angle < 0 ? -reduced : reduced;
}

template <class T>
ROTLOSS_OUTLINE void drop_turns(T* angles, unsigned lanes) {
  for (; lanes; lanes >>= 1, ++angles) {
    if (lanes & 1 && ::fabs(*angles) < T(INFINITY)) *angles = drop_turns(*angles);
  }
}

// The same direction as an angle within kLargeAngle.
template <class V>
ROTLOSS_INLINE V tame_angle(V angle) {
  using T = typename V::Scalar;
  const unsigned large = V::lane_bits(abs(angle) > kLargeAngle);
  if (ROTLOSS_USUALLY(!large)) return angle;
  if constexpr (V::kLanes == 1) {
    return abs(angle) < T(INFINITY) ? V(drop_turns(angle.raw)) : angle;
  } else {
    V tamed = angle;
    drop_turns(reinterpret_cast<T*>(&tamed), large);
    return tamed;
  }
}

template <class V>
struct Direction {
  V cos, sin;
};

// For |angle| up to twice kLargeAngle.
template <class V>
ROTLOSS_INLINE Direction<V> direction(V angle) {
  const V rounded = fma(angle, V(2 / kPi), rounder<V>());
  const V quarters = rounded - rounder<V>();
  // pi/2 in three parts, the first two short enough that their products are exact.
  V x = fma(quarters, V::kIsFloat32 ? V(-0x1.922p0) : V(-0x1.921fb544p0), angle);
  x = fma(quarters, V::kIsFloat32 ? V(0x1.2aep-18) : V(-0x1.0b4611a6p-34), x);
  x = fma(quarters, V::kIsFloat32 ? V(0x1.de973ep-31) : V(-0x1.3198a2e037073p-69), x);
  const V z = -(x * x);
  const V s = fma(x * z, series<SinTerm, 4, 8>(z), x), c = fma(z, series<CosTerm, 4, 8>(z), V(1));
  const auto quadrant = rounded.bits();
  constexpr int top = 8 * sizeof(typename V::Scalar) - 1;
  const auto odd = flip(V(1), V::of(quadrant << top)) < 0;
  return {flip(select(odd, s, c), V::of((quadrant + 1) << (top - 1))),
          flip(select(odd, c, s), V::of(quadrant << (top - 1)))};
}

// x = 2^e (1 + s) / (1 - s) with a small s, so that ln x = e ln 2 + 2 s + tail.
template <class V>
struct Logarithm {
  V e, s, tail;

  ROTLOSS_INLINE Logarithm(V x) {
    const auto exponent = (x.bits() + (V(1).bits() - V(0.70710678118654752).bits())) >> V::kMantissa;
    const V m = V::of(x.bits() - ((exponent - V::kBias) << V::kMantissa));  // in [sqrt(1/2), sqrt(2))
    e = V::of(rounder<V>().bits() + exponent) - (rounder<V>() + V(V::kBias));
    s = (m - 1) / (m + 1);
    tail = (s * s * s) * series<LogTerm, 4, 10>(s * s);
  }
  ROTLOSS_INLINE V value() const { return fma(e, V(0.69314718055994531), fma(s, V(2), tail)); }
};

// For positive normal x.
template <class V>
ROTLOSS_INLINE V log(V x) {
  return Logarithm<V>(x).value();
}

// x - 1 - ln x, accurate near 1, where a square root of it would turn noise into a huge gradient.
template <class V>
ROTLOSS_INLINE V excess_over_log(V x) {
  const Logarithm<V> ln(x);
  return select(ln.e == 0, fma(x - 1, ln.s, -ln.tail), (x - 1) - ln.value());
}

template <class V>
ROTLOSS_INLINE V log1p(V x) {
  const V u = 1 + x;
  return log(u) + (x - (u - 1)) / u;
}

template <class V>
struct Exponential {
  V exp, expm1;
};

// For x up to 80. Far below 0 the exponential is 0.
template <class V>
ROTLOSS_INLINE Exponential<V> exponential(V x) {
  const V lowest = V::kIsFloat32 ? V(-87) : V(-708);
  const V safe = max(x, lowest);
  const V rounded = fma(safe, V(1.4426950408889634), rounder<V>()), k = rounded - rounder<V>();
  const V r = fma(k, V(-0x1.7f7d1cf79abcap-20), fma(k, V(-0x1.62e4p-1), safe));  // ln 2 in two parts
  const V power = only(x > lowest, V::of((rounded.bits() + V::kBias) << V::kMantissa));
  const V fraction = r * series<ExpTerm, 7, 13>(r);
  return {fma(power, fraction, power), fma(power, fraction, power - 1)};
}

// atan2 for y, x >= 0, and pi/4 at the origin.
template <class V>
ROTLOSS_INLINE V first_quadrant_angle(V y, V x) {
  const V low = min(x, y), high = max(x, y);
  const auto near_diagonal = low >= high * 0.41421356237309505;
  const V t = select(near_diagonal, low - high, low) / max(select(near_diagonal, low + high, high), V(1e-36));
  const V angle = fma(t, series<AtanTerm, 9, 20>(-(t * t)), only(near_diagonal, V(kPi / 4)));
  return select(y > x, kPi / 2 - angle, angle);
}

}  // namespace rotloss::ROTLOSS_ISA
