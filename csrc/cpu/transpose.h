// Between boxes as they lie in memory and one register for each field.
#pragma once

#include <numeric>
#include <utility>

#include "engine/formula.h"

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

// L boxes fill W registers, in which number n is field n % W of box n / W. As W and L share no factor, the L numbers
// of one field lie in L different lanes. So blends collect them, and one permutation puts them in order.
template <class V, int W>
struct Transpose {
  static constexpr int L = V::kLanes;
  static_assert(std::gcd(W, L) == 1);

  static constexpr int register_holding(int field, int lane) {
    int r = 0;
    while ((r * L + lane) % W != field) ++r;
    return r;
  }

  template <int Result, int Source, bool ToFields>
  struct Blend {
    static constexpr int at(int i) {
      return (ToFields ? register_holding(Result, i) : (Result * L + i) % W) == Source ? L + i : i;
    }
  };

  template <int Field, bool ToFields>
  struct Order {
    static constexpr int at(int i) { return ToFields ? (W * i + Field) % L : (register_holding(Field, i) * L + i) / W; }
  };

  template <int Register>
  struct Repeat {
    static constexpr int at(int i) { return (Register * L + i) / W; }
  };

  template <int Result, bool ToFields, int Source = W - 1>
  static ROTLOSS_INLINE V blend(const Numbers<V, W>& from) {
    if constexpr (Source == 0) {
      return from[0];
    } else {
      return shuffle<Blend<Result, Source, ToFields>>(blend<Result, ToFields, Source - 1>(from), from[Source]);
    }
  }

  template <int... I>
  static ROTLOSS_INLINE Numbers<V, W> to_fields(const Numbers<V, W>& from, std::integer_sequence<int, I...>) {
    const Numbers<V, W> blended = {blend<I, true>(from)...};
    return {shuffle<Order<I, true>>(blended[I], blended[I])...};
  }

  template <int... I>
  static ROTLOSS_INLINE Numbers<V, W> to_memory(const Numbers<V, W>& from, std::integer_sequence<int, I...>) {
    const Numbers<V, W> ordered = {shuffle<Order<I, false>>(from[I], from[I])...};
    return {blend<I, false>(ordered)...};
  }

  // Each lane W times over: one number for each box, laid out as the boxes are in memory.
  template <int... I>
  static ROTLOSS_INLINE Numbers<V, W> repeat(V x, std::integer_sequence<int, I...>) {
    return {shuffle<Repeat<I>>(x, x)...};
  }
};

template <int N>
constexpr std::make_integer_sequence<int, N> kUpTo{};

}  // namespace rotloss::ROTLOSS_ISA
