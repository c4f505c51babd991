// Between arrays and SIMD lanes. `count` is how many lanes the array has left; the others are read as 0.
#pragma once

#include <utility>

#include "cpu/kernels.h"
#include "geometry/prepared.h"

namespace rotloss::ROTLOSS_ISA {

using cpu::Range;

// Copies `count` numbers and pads them with zeros. Out of line, to keep ragged ends out of the hot loops.
template <class T>
#ifdef __GNUC__
__attribute__((noinline))
#endif
void copy_padded(T* to, const T* from, Index count, Index padded) {
  for (Index i = 0; i < count; ++i) to[i] = from[i];
  for (Index i = count; i < padded; ++i) to[i] = 0;
}

template <class T>
ROTLOSS_INLINE Real<T> load(const T* from, Index count = Real<T>::kLanes) {
  constexpr int lanes = Real<T>::kLanes;
  T padded[lanes];
  if (count < lanes) {
    copy_padded(padded, from, count, lanes);
    from = padded;
  }
  typename Real<T>::Raw raw;
  memcpy(&raw, from, sizeof raw);
  return Real<T>::of(raw);
}

template <class T>
ROTLOSS_INLINE void store(T* to, Real<T> x, Index count = Real<T>::kLanes) {
  const auto raw = x.raw;
  if (count >= Real<T>::kLanes) {
    memcpy(to, &raw, sizeof raw);
  } else {
    T whole[Real<T>::kLanes];
    memcpy(whole, &raw, sizeof raw);
    copy_padded(to, whole, count, count);
  }
}

template <class T>
ROTLOSS_INLINE Real<T> load_strided(const T* from, Index stride, Index count) {
  if (stride == 1) return load(from, count);
  T lane[Real<T>::kLanes] = {};
  for (Index i = 0; i < count && i < Real<T>::kLanes; ++i) lane[i] = from[i * stride];
  return load(lane);
}

template <class T>
ROTLOSS_INLINE double sum_lanes(Real<T> x) {
  T lane[Real<T>::kLanes];
  store(lane, x);
  double sum = 0;
  for (T term : lane) sum += term;
  return sum;
}

// Lane i of the result is lane Pick::at(i) of a followed by b.
template <class Pick, class V, int... I>
ROTLOSS_INLINE V shuffle(V a, V b, std::integer_sequence<int, I...>) {
#if !ROTLOSS_BYTES
  return Pick::at(0) ? b : a;
#elif defined(__clang__)
  return V::of(__builtin_shufflevector(a.raw, b.raw, Pick::at(I)...));
#else
  return V::of(__builtin_shuffle(a.raw, b.raw, typename V::Bits{Pick::at(I)...}));
#endif
}
template <class Pick, class V>
ROTLOSS_INLINE V shuffle(V a, V b) {
  return shuffle<Pick>(a, b, std::make_integer_sequence<int, V::kLanes>());
}

// L boxes fill five registers. Number `at` of those 5 L is field at % 5 of box at / 5, in lane at % L of register
// at / L. A result is merged from five sources in four shuffles; Step says which source comes in.
template <int L, int Result, int Step, bool ToFields>
struct Merge {
  static constexpr int at(int i) {
    const int number = ToFields ? 5 * i + Result : L * Result + i;
    const int source = ToFields ? number / L : number % 5, lane = ToFields ? number % L : number / 5;
    return source == Step ? L + lane : source == 0 && Step == 1 ? lane : i;
  }
};

template <int Result, bool ToFields, class V>
ROTLOSS_INLINE V merge(const Box<V>& from) {
  constexpr int L = V::kLanes;
  V merged = shuffle<Merge<L, Result, 1, ToFields>>(from.x, from.y);
  merged = shuffle<Merge<L, Result, 2, ToFields>>(merged, from.w);
  merged = shuffle<Merge<L, Result, 3, ToFields>>(merged, from.h);
  return shuffle<Merge<L, Result, 4, ToFields>>(merged, from.angle);
}

template <bool ToFields, class V>
ROTLOSS_INLINE Box<V> transpose(const Box<V>& from) {
  return {merge<0, ToFields>(from), merge<1, ToFields>(from), merge<2, ToFields>(from), merge<3, ToFields>(from),
          merge<4, ToFields>(from)};
}

template <class T>
ROTLOSS_INLINE Box<Real<T>> load_boxes(const T* from, Index count) {
  constexpr int L = Real<T>::kLanes;
  T padded[5 * L];
  if (count < L) {
    copy_padded(padded, from, 5 * count, 5 * L);
    from = padded;
  }
  return transpose<true>(
      Box<Real<T>>{load(from), load(from + L), load(from + 2 * L), load(from + 3 * L), load(from + 4 * L)});
}

template <class T>
ROTLOSS_INLINE void store_boxes(T* to, const Box<Real<T>>& boxes, Index count) {
  constexpr int L = Real<T>::kLanes;
  T whole[5 * L];
  T* const at = count < L ? whole : to;
  const auto flat = transpose<false>(boxes);
  store(at, flat.x);
  store(at + L, flat.y);
  store(at + 2 * L, flat.w);
  store(at + 3 * L, flat.h);
  store(at + 4 * L, flat.angle);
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
