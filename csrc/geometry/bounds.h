// The upright box around a rectangle, which rules out most pairs in a few instructions.
#pragma once

#include "geometry/pair.h"

namespace rotloss::ROTLOSS_ISA {

template <class V>
struct alignas(sizeof(V) < 16 ? 16 : sizeof(V)) Bounds {
  V x, y;              // NaN if the box is not finite
  V reach_x, reach_y;  // half sides
};

template <class V>
ROTLOSS_INLINE Bounds<V> bounds_of(const Rectangle<V>& box) {
  const V margin = 0.50001, w = abs(box.w) * margin, h = abs(box.h) * margin;
  const V c = abs(box.axis.cos) + 0x1p-20, s = abs(box.axis.sin) + 0x1p-20;  // room for a rounded angle
  return {fma(box.angle, V(0), box.x), fma(box.angle, V(0), box.y), fma(w, c, h * s), fma(w, s, h * c)};
}

// Above 0 only where the boxes are surely apart.
template <class V>
ROTLOSS_INLINE V gap_between(const Bounds<V>& a, const Bounds<V>& b) {
  return max(abs(a.x - b.x) - (a.reach_x + b.reach_x), abs(a.y - b.y) - (a.reach_y + b.reach_y));
}

// False only where the boxes are surely apart, and so true for NaN.
template <class V>
ROTLOSS_INLINE auto may_meet(const Bounds<V>& a, const Bounds<V>& b) {
  return !(gap_between(a, b) > 0);
}

}  // namespace rotloss::ROTLOSS_ISA
