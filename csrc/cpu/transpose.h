// Between boxes as they lie in memory and one register for each field.
#pragma once

#include <utility>

#include "geometry/pair.h"

namespace rotloss::ROTLOSS_ISA {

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

// L boxes fill five registers, in which number n is field n % 5 of box n / 5. As 5 and L share no factor, the L numbers
// of one field lie in L different lanes. So four blends collect them, and one permutation puts them in order.
constexpr int register_holding(int lanes, int field, int lane) {
  int r = 0;
  while ((r * lanes + lane) % 5 != field) ++r;
  return r;
}

template <int L, int Result, int Source, bool ToFields>
struct Blend {
  static constexpr int at(int i) {
    return (ToFields ? register_holding(L, Result, i) : (Result * L + i) % 5) == Source ? L + i : i;
  }
};

template <int L, int Field, bool ToFields>
struct Order {
  static constexpr int at(int i) {
    return ToFields ? (5 * i + Field) % L : (register_holding(L, Field, i) * L + i) / 5;
  }
};

template <bool ToFields, class V, int... I>
ROTLOSS_INLINE Box<V> blend(const Box<V>& from, std::integer_sequence<int, I...>) {
  constexpr int L = V::kLanes;
  return {shuffle<Blend<L, I, 4, ToFields>>(
      shuffle<Blend<L, I, 3, ToFields>>(
          shuffle<Blend<L, I, 2, ToFields>>(shuffle<Blend<L, I, 1, ToFields>>(from.x, from.y), from.w), from.h),
      from.angle)...};
}

template <bool ToFields, class V>
ROTLOSS_INLINE Box<V> order(const Box<V>& from) {
  constexpr int L = V::kLanes;
  return {shuffle<Order<L, 0, ToFields>>(from.x, from.x), shuffle<Order<L, 1, ToFields>>(from.y, from.y),
          shuffle<Order<L, 2, ToFields>>(from.w, from.w), shuffle<Order<L, 3, ToFields>>(from.h, from.h),
          shuffle<Order<L, 4, ToFields>>(from.angle, from.angle)};
}

template <bool ToFields, class V>
ROTLOSS_INLINE Box<V> transpose(const Box<V>& from) {
  constexpr std::make_integer_sequence<int, 5> five;
  return ToFields ? order<true>(blend<true>(from, five)) : blend<false>(order<false>(from), five);
}

}  // namespace rotloss::ROTLOSS_ISA
