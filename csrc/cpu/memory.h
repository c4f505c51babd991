// Between arrays of native numbers and SIMD lanes.
#pragma once

#include "cpu/kernels.h"
#include "cpu/transpose.h"

namespace rotloss::ROTLOSS_ISA {

using cpu::Range;

ROTLOSS_INLINE Index smaller(Index a, Index b) { return a < b ? a : b; }

ROTLOSS_INLINE int lowest_bit(unsigned bits) {
#ifdef __GNUC__
  return __builtin_ctz(bits);
#else
  int i = 0;
  while (!(bits >> i & 1)) ++i;
  return i;
#endif
}

ROTLOSS_INLINE int count_bits(unsigned bits) {
#ifdef __GNUC__
  return __builtin_popcount(bits);
#else
  int count = 0;
  for (; bits; bits &= bits - 1) ++count;
  return count;
#endif
}

template <class Object>
ROTLOSS_INLINE void prefetch([[maybe_unused]] const Object& object) {
#ifdef __GNUC__
  for (std::size_t at = 0; at < sizeof object; at += 64)
    __builtin_prefetch(reinterpret_cast<const char*>(&object) + at);
#endif
}

// The structs that the formulas pass around hold nothing but registers, and so can be taken field by field.
template <class V, class Struct>
ROTLOSS_INLINE V& field(Struct& fields, int i) {
  return reinterpret_cast<V*>(&fields)[i];
}

// Joins two structs of registers into one struct of tandems.
template <class Joined, class V, class Part, int... I>
ROTLOSS_INLINE Joined join(const Part& first, const Part& second, std::integer_sequence<int, I...>) {
  Joined joined;
  ((field<V>(joined, 2 * I) = field<const V>(first, I), field<V>(joined, 2 * I + 1) = field<const V>(second, I)), ...);
  return joined;
}
template <class Joined, class V, class Part>
ROTLOSS_INLINE Joined join(const Part& first, const Part& second) {
  return join<Joined, V>(first, second, kUpTo<sizeof(Part) / sizeof(V)>);
}

// Register 0 or 1 of a tandem. A plain register is its own part 0.
template <int Which, class T, bool InTandem>
ROTLOSS_INLINE Real<T> tandem_part(Real<T, InTandem> x) {
  return field<Real<T>>(x, Which);
}
template <int Which, class V, int W, int... I>
ROTLOSS_INLINE auto tandem_part(const Numbers<V, W>& boxes, std::integer_sequence<int, I...>) {
  return Numbers<Real<typename V::Scalar>, W>{tandem_part<Which>(boxes[I])...};
}
template <int Which, class V, int W>
ROTLOSS_INLINE auto tandem_part(const Numbers<V, W>& boxes) {
  return tandem_part<Which>(boxes, kUpTo<W>);
}

// Copies `count` numbers and pads them with zeros. Out of line, to keep ragged ends out of the hot loops.
template <class T>
ROTLOSS_OUTLINE void copy_padded(T* to, const T* from, Index count, Index padded) {
  memcpy(to, from, count * sizeof(T));
  if (padded > count) memset(to + count, 0, (padded - count) * sizeof(T));
}

template <class T>
ROTLOSS_INLINE Real<T> load(const T* from) {
  typename Real<T>::Raw raw;
  memcpy(&raw, from, sizeof raw);
  return Real<T>::of(raw);
}

template <class T>
ROTLOSS_INLINE void store(T* to, Real<T> x) {
  const auto raw = x.raw;
  memcpy(to, &raw, sizeof raw);
}

// In the loads and stores below, `count` is how many numbers or boxes the array has left. Lanes beyond that are read
// as 0, and are not written.
template <bool InTandem = false, class T>
ROTLOSS_INLINE Real<T, InTandem> load(const T* from, Index count) {
  constexpr int L = Real<T, InTandem>::kLanes;
  T padded[L];
  if (!ROTLOSS_USUALLY(L == 1 || count >= L)) copy_padded(padded, from, count, L), from = padded;
  if constexpr (InTandem) {
    const auto first = load(from);
    return join<Real<T, true>, Real<T>>(first, load(from + L / 2));
  } else {
    return load(from);
  }
}

template <class T, class V>
ROTLOSS_INLINE void store(T* to, V x, Index count) {
  T whole[V::kLanes];
  const bool ragged = !ROTLOSS_USUALLY(V::kLanes == 1 || count >= V::kLanes);
  store(ragged ? whole : to, tandem_part<0>(x));
  if constexpr (V::kInTandem) store((ragged ? whole : to) + V::kLanes / 2, tandem_part<1>(x));
  if (ragged) copy_padded(to, whole, count, count);
}

template <int W, class T, int... I>
ROTLOSS_INLINE Numbers<Real<T>, W> load_boxes(const T* from, std::integer_sequence<int, I...> columns) {
  return Transpose<Real<T>, W>::to_fields({load(from + I * Real<T>::kLanes)...}, columns);
}
template <int W, bool InTandem = false, class T>
ROTLOSS_INLINE Numbers<Real<T, InTandem>, W> load_boxes(const T* from, Index count) {
  constexpr int L = Real<T, InTandem>::kLanes;
  T padded[W * L];
  if (!ROTLOSS_USUALLY(L == 1 || count >= L)) copy_padded(padded, from, W * count, W * L), from = padded;
  if constexpr (InTandem) {
    // The processor fetches ahead if the loads are in order of address, which two arguments of one call need not be.
    const auto first = load_boxes<W>(from, kUpTo<W>);
    return join<Numbers<Real<T, true>, W>, Real<T>>(first, load_boxes<W>(from + W * L / 2, kUpTo<W>));
  } else {
    return load_boxes<W>(from, kUpTo<W>);
  }
}

template <int W, class T, int... I>
ROTLOSS_INLINE void store_boxes(T* to, const Numbers<Real<T>, W>& boxes, std::integer_sequence<int, I...> columns) {
  const auto flat = Transpose<Real<T>, W>::to_memory(boxes, columns);
  (store(to + I * Real<T>::kLanes, flat[I]), ...);
}
template <int W, class T, class V>
ROTLOSS_INLINE void store_boxes(T* to, const Numbers<V, W>& boxes, Index count) {
  constexpr int L = V::kLanes;
  T whole[W * L];
  const bool ragged = !ROTLOSS_USUALLY(L == 1 || count >= L);
  store_boxes(ragged ? whole : to, tandem_part<0>(boxes), kUpTo<W>);
  if constexpr (V::kInTandem) store_boxes((ragged ? whole : to) + W * L / 2, tandem_part<1>(boxes), kUpTo<W>);
  if (ragged) copy_padded(to, whole, W * count, W * count);
}

// 0, 1, 2 and so on.
template <class T, bool InTandem = false>
ROTLOSS_INLINE Real<T, InTandem> lane_numbers() {
  static constexpr T numbers[] = {0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10, 11, 12, 13, 14, 15,
                                  16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31};
  return load<InTandem>(numbers, Real<T, InTandem>::kLanes);
}

template <int Step>
struct LanesApart {
  static constexpr int at(int i) { return i ^ Step; }
};

// Combines all lanes into one number, in a fixed order.
template <class T, class Combine, int Step = Real<T>::kLanes / 2>
ROTLOSS_INLINE T fold_lanes(Real<T> x, Combine combine) {
  if constexpr (Step > 0) {
    return fold_lanes<T, Combine, Step / 2>(combine(x, shuffle<LanesApart<Step>>(x, x)), combine);
  } else {
    return field<T>(x, 0);
  }
}

template <class T, bool InTandem>
ROTLOSS_INLINE double sum_lanes(Real<T, InTandem> x) {
  if constexpr (InTandem) {
    return sum_lanes(tandem_part<0>(x) + tandem_part<1>(x));
  } else {
    return fold_lanes(x, [](Real<T> a, Real<T> b) { return a + b; });
  }
}

// Copies one lane of each field into one lane of the same field of another struct.
template <class T, class Struct>
ROTLOSS_INLINE void copy_lane(Struct& to, unsigned to_lane, const Struct& from, unsigned from_lane) {
  T* const target = &field<T>(to, to_lane);
  const T* const source = &field<const T>(from, from_lane);
  ROTLOSS_UNROLL
  for (unsigned i = 0; i < sizeof to / sizeof(T); i += Real<T>::kLanes) target[i] = source[i];
}

// Gives the struct that has one lane of each field repeated in all lanes.
template <class T, class Struct>
ROTLOSS_INLINE Struct repeat_lane(const Struct& from, Index lane) {
  Struct to;
  ROTLOSS_UNROLL
  for (unsigned i = 0; i < sizeof to / sizeof(Real<T>); ++i) {
    field<Real<T>>(to, i) = reinterpret_cast<const T*>(&from)[i * Real<T>::kLanes + lane];
  }
  return to;
}

}  // namespace rotloss::ROTLOSS_ISA
