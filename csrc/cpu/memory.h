// Between arrays and SIMD lanes. `count` is how many lanes the array has left; the others are read as 0.
#pragma once

#include "cpu/kernels.h"
#include "cpu/transpose.h"
#include "geometry/prepared.h"

namespace rotloss::ROTLOSS_ISA {

using cpu::Range;

template <class T>
ROTLOSS_INLINE Real<T, true> join(Real<T> first, Real<T> second) {
  return Real<T, true>::of(typename Real<T, true>::Raw{first.raw, second.raw});
}

template <int Which, class T>
ROTLOSS_INLINE Real<T> half(Real<T, true> x) {
  return Real<T>::of(Which ? x.raw.second : x.raw.first);
}

template <int Which, class T>
ROTLOSS_INLINE Box<Real<T>> half(const Box<Real<T, true>>& b) {
  return {half<Which>(b.x), half<Which>(b.y), half<Which>(b.w), half<Which>(b.h), half<Which>(b.angle)};
}

template <class Object>
ROTLOSS_INLINE void prefetch([[maybe_unused]] const Object& object) {
#ifdef __GNUC__
  for (std::size_t at = 0; at < sizeof object; at += 64)
    __builtin_prefetch(reinterpret_cast<const char*>(&object) + at);
#endif
}

// Copies `count` numbers and pads them with zeros. Out of line, to keep ragged ends out of the hot loops.
template <class T>
#ifdef __GNUC__
__attribute__((noinline))
#endif
void copy_padded(T* to, const T* from, Index count, Index padded) {
  for (Index i = 0; i < count; ++i) to[i] = from[i];
  for (Index i = count; i < padded; ++i) to[i] = 0;
}

template <bool Twice = false, class T>
ROTLOSS_INLINE Real<T, Twice> load(const T* from, Index count = Real<T, Twice>::kLanes) {
  using V = Real<T, Twice>;
  T padded[V::kLanes];
  if (count < V::kLanes) {
    copy_padded(padded, from, count, V::kLanes);
    from = padded;
  }
  if constexpr (Twice) {
    return join(load(from), load(from + V::kLanes / 2));
  } else {
    typename V::Raw raw;
    memcpy(&raw, from, sizeof raw);
    return V::of(raw);
  }
}

template <class T, class V>
ROTLOSS_INLINE void store(T* to, V x, Index count = V::kLanes) {
  T whole[V::kLanes];
  T* const at = count < V::kLanes ? whole : to;
  if constexpr (V::kTwice) {
    store(at, half<0>(x));
    store(at + V::kLanes / 2, half<1>(x));
  } else {
    const auto raw = x.raw;
    memcpy(at, &raw, sizeof raw);
  }
  if (count < V::kLanes) copy_padded(to, whole, count, count);
}

template <class T>
ROTLOSS_INLINE Real<T> load_strided(const T* from, Index stride, Index count) {
  if (stride == 1) return load(from, count);
  T lane[Real<T>::kLanes] = {};
  for (Index i = 0; i < count && i < Real<T>::kLanes; ++i) lane[i] = from[i * stride];
  return load(lane);
}

template <class T, bool Twice>
ROTLOSS_INLINE double sum_lanes(Real<T, Twice> x) {
  if constexpr (Twice) return sum_lanes(half<0>(x) + half<1>(x));
  T lane[Real<T, Twice>::kLanes];
  store(lane, x);
  double sum = 0;
  for (T term : lane) sum += term;
  return sum;
}

template <bool Twice = false, class T>
ROTLOSS_INLINE Box<Real<T, Twice>> load_boxes(const T* from, Index count) {
  constexpr int L = Real<T, Twice>::kLanes;
  T padded[5 * L];
  if (count < L) {
    copy_padded(padded, from, 5 * count, 5 * L);
    from = padded;
  }
  if constexpr (Twice) {
    const auto a = load_boxes(from, L), b = load_boxes(from + 5 * L / 2, L);
    return {join(a.x, b.x), join(a.y, b.y), join(a.w, b.w), join(a.h, b.h), join(a.angle, b.angle)};
  } else {
    return transpose<true>(
        Box<Real<T>>{load(from), load(from + L), load(from + 2 * L), load(from + 3 * L), load(from + 4 * L)});
  }
}

template <class T, class V>
ROTLOSS_INLINE void store_boxes(T* to, const Box<V>& boxes, Index count) {
  constexpr int L = V::kLanes;
  T whole[5 * L];
  T* const at = count < L ? whole : to;
  if constexpr (V::kTwice) {
    store_boxes(at, half<0>(boxes), L);
    store_boxes(at + 5 * L / 2, half<1>(boxes), L);
  } else {
    const auto flat = transpose<false>(boxes);
    store(at, flat.x);
    store(at + L, flat.y);
    store(at + 2 * L, flat.w);
    store(at + 3 * L, flat.h);
    store(at + 4 * L, flat.angle);
  }
  if (count < L) copy_padded(to, whole, 5 * count, 5 * count);
}

// Prepared boxes are kept field by field.
template <class T, std::size_t N>
ROTLOSS_INLINE void store_prepared(T (&to)[8][N], Index i, const Prepared<Real<T>>& p) {
  const Real<T> fields[8] = {p.x, p.y, p.reach_x, p.reach_y, p.w, p.h, p.cos, p.sin};
  ROTLOSS_UNROLL
  for (int f = 0; f < 8; ++f) store(&to[f][i], fields[f]);
}

template <class T, std::size_t N>
ROTLOSS_INLINE Prepared<Real<T>> load_prepared(const T (&from)[8][N], Index i) {
  return {load(&from[0][i]), load(&from[1][i]), load(&from[2][i]), load(&from[3][i]),
          load(&from[4][i]), load(&from[5][i]), load(&from[6][i]), load(&from[7][i])};
}

// Box i in every lane.
template <class T, std::size_t N>
ROTLOSS_INLINE Prepared<Real<T>> repeat_prepared(const T (&from)[8][N], Index i) {
  return {from[0][i], from[1][i], from[2][i], from[3][i], from[4][i], from[5][i], from[6][i], from[7][i]};
}

}  // namespace rotloss::ROTLOSS_ISA
