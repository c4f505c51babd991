// Between arrays of native numbers and SIMD lanes.
#pragma once

#include "cpu/kernels.h"
#include "cpu/transpose.h"

namespace rotloss::ROTLOSS_ISA {

using cpu::Range;

ROTLOSS_INLINE Index least(Index a, Index b) { return a < b ? a : b; }

ROTLOSS_INLINE int lowest_bit(unsigned bits) {
#ifdef __GNUC__
  return __builtin_ctz(bits);
#else
  int i = 0;
  while (!(bits >> i & 1)) ++i;
  return i;
#endif
}

template <class Object>
ROTLOSS_INLINE void prefetch([[maybe_unused]] const Object& object) {
#ifdef __GNUC__
  for (std::size_t at = 0; at < sizeof object; at += 64)
    __builtin_prefetch(reinterpret_cast<const char*>(&object) + at);
#endif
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

// 0, 1, 2 and so on.
template <class T, int... I>
ROTLOSS_INLINE Real<T> lane_numbers(std::integer_sequence<int, I...>) {
  return Real<T>::of(typename Real<T>::Raw{T(I)...});
}
template <class T>
ROTLOSS_INLINE Real<T> lane_numbers() {
  return lane_numbers<T>(kUpTo<Real<T>::kLanes>);
}

template <class T>
ROTLOSS_INLINE double sum_lanes(Real<T> x) {
  double lane[Real<T>::kLanes];
  ROTLOSS_UNROLL
  for (int i = 0; i < Real<T>::kLanes; ++i) lane[i] = reinterpret_cast<const T*>(&x)[i];
  ROTLOSS_UNROLL
  for (int step = Real<T>::kLanes / 2; step > 0; step /= 2) {
    ROTLOSS_UNROLL
    for (int i = 0; i < step; ++i) lane[i] += lane[i + step];
  }
  return lane[0];
}

template <int W, class T>
ROTLOSS_INLINE Numbers<Real<T>, W> load_boxes(const T* from) {
  Numbers<Real<T>, W> flat;
  ROTLOSS_UNROLL
  for (int i = 0; i < W; ++i) flat[i] = load(from + i * Real<T>::kLanes);
  return Transpose<Real<T>, W>::to_fields(flat, kUpTo<W>);
}

template <int W, class T>
ROTLOSS_INLINE void store_boxes(T* to, const Numbers<Real<T>, W>& boxes) {
  const auto flat = Transpose<Real<T>, W>::to_memory(boxes, kUpTo<W>);
  ROTLOSS_UNROLL
  for (int i = 0; i < W; ++i) store(to + i * Real<T>::kLanes, flat[i]);
}

// The structs that the formulas pass around hold nothing but registers, and so can be taken field by field.
template <class V, class Struct>
ROTLOSS_INLINE V& field(Struct& fields, int i) {
  return reinterpret_cast<V*>(&fields)[i];
}

// One lane of each field, in every lane.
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
