// Real<T>: the number type of every formula, with as many lanes as a register has. Comparisons give masks, and `select`
// takes the place of branches. Real<T, true> has the lanes of two registers, which work in tandem.
//
// The build forbids implicit fused multiply-adds, so a*b - b*a is exactly 0 and ties are real ties.
#pragma once

#include "math/register.h"

namespace rotloss::ROTLOSS_ISA {

template <class T, bool InTandem = false>
struct Real {
  template <class R>
  using Registers = std::conditional_t<InTandem, native::Tandem<R>, R>;
  using Scalar = T;
  using Word = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
  using Raw = Registers<std::conditional_t<sizeof(T) == 4, native::Floats, native::Doubles>>;
  using Bits = Registers<std::conditional_t<sizeof(T) == 4, native::FloatBits, native::DoubleBits>>;
  using Mask = decltype(Raw{} < Raw{});
  static constexpr bool kInTandem = InTandem;
  static constexpr int kLanes = sizeof(Raw) / sizeof(T);
  static constexpr bool kIsFloat32 = sizeof(T) == 4;
  static constexpr int kMantissa = kIsFloat32 ? 23 : 52;
  static constexpr Word kBias = kIsFloat32 ? 127 : 1023;
  static constexpr Word kSign = Word{1} << (8 * sizeof(T) - 1);

  Raw raw;

  Real() = default;
  // Rounding a literal to T here keeps double precision out of the float kernels.
  template <class Number, class = std::enable_if_t<std::is_arithmetic_v<Number>>>
  ROTLOSS_INLINE Real(Number x) : raw(static_cast<T>(x) - Raw{}) {}

  // Reinterprets a Raw or a Bits.
  template <class Same>
  static ROTLOSS_INLINE Real of(Same x) {
    Real result;
    native::reinterpret(result.raw, x);
    return result;
  }
  ROTLOSS_INLINE Bits bits() const {
    Bits result;
    native::reinterpret(result, raw);
    return result;
  }

  friend ROTLOSS_INLINE Real operator-(Real a) { return of(-a.raw); }
  friend ROTLOSS_INLINE Real operator+(Real a, Real b) { return of(a.raw + b.raw); }
  friend ROTLOSS_INLINE Real operator-(Real a, Real b) { return of(a.raw - b.raw); }
  friend ROTLOSS_INLINE Real operator*(Real a, Real b) { return of(a.raw * b.raw); }
  friend ROTLOSS_INLINE Real operator/(Real a, Real b) { return of(a.raw / b.raw); }
  friend ROTLOSS_INLINE Mask operator<(Real a, Real b) { return a.raw < b.raw; }
  friend ROTLOSS_INLINE Mask operator>(Real a, Real b) { return b.raw < a.raw; }
  friend ROTLOSS_INLINE Mask operator<=(Real a, Real b) { return a.raw <= b.raw; }
  friend ROTLOSS_INLINE Mask operator>=(Real a, Real b) { return b.raw <= a.raw; }
  friend ROTLOSS_INLINE Mask operator==(Real a, Real b) { return a.raw == b.raw; }
  friend ROTLOSS_INLINE Mask operator!=(Real a, Real b) { return a.raw != b.raw; }

  friend ROTLOSS_INLINE Real sqrt(Real a) { return of(native::sqrt(a.raw)); }
  friend ROTLOSS_INLINE Real min(Real a, Real b) { return of(native::min(a.raw, b.raw)); }
  friend ROTLOSS_INLINE Real max(Real a, Real b) { return of(native::max(a.raw, b.raw)); }
  friend ROTLOSS_INLINE Real fma(Real a, Real b, Real c) { return of(native::fma(a.raw, b.raw, c.raw)); }
  friend ROTLOSS_INLINE Real select(Mask mask, Real yes, Real no) { return of(native::select(mask, yes.raw, no.raw)); }

  // Bit i is set where lane i of the mask is.
  static ROTLOSS_INLINE unsigned lane_bits(Mask mask) { return native::lane_bits(mask); }
  static ROTLOSS_INLINE bool any(Mask mask) { return lane_bits(mask) != 0; }
};

// x where the mask is set, and 0 elsewhere, even if x is NaN there.
template <class V>
ROTLOSS_INLINE V only(typename V::Mask mask, V x) {
  return select(mask, x, V(0));
}

template <class V>
ROTLOSS_INLINE V abs(V x) {
  if constexpr (V::kLanes == 1) {
    return ::fabs(x.raw);  // which costs a GPU nothing
  } else {
    return V::of(x.bits() & ~V::kSign);
  }
}

// x, negated where `by` has its sign bit set.
template <class V>
ROTLOSS_INLINE V flip(V x, V by) {
  return V::of(x.bits() ^ (by.bits() & V::kSign));
}

// -1, 0 or 1.
template <class V>
ROTLOSS_INLINE V sign(V x) {
  return only(x != 0, flip(V(1), x));
}

template <class V>
ROTLOSS_INLINE V clamp(V x, V low, V high) {
  return min(max(x, low), high);
}

template <class V>
ROTLOSS_INLINE V square(V x) {
  return x * x;
}

// 1/x, or 0 where x is not safely above 0.
template <class V>
ROTLOSS_INLINE V reciprocal_or_zero(V x) {
  return only(x > 1e-30, 1 / x);
}

}  // namespace rotloss::ROTLOSS_ISA
