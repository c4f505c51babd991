// A box made ready to meet many others, for pairwise IoU and NMS.
#pragma once

#include "geometry/intersection.h"

namespace rotloss::ROTLOSS_ISA {

template <class V>
struct Prepared {
  V x, y;              // NaN if the box is not finite
  V reach_x, reach_y;  // half the sides of an upright box around it
  V w, h, cos, sin;
};

template <class V>
ROTLOSS_INLINE Prepared<V> prepare(const Box<V>& box) {
  const auto axis = direction(tame_angle(box.angle));
  const V bad = poison(box), margin = 0.50001;
  const V w = abs(box.w) * margin, h = abs(box.h) * margin, c = abs(axis.cos), s = abs(axis.sin);
  return {box.x + bad, box.y + bad, w * c + h * s, w * s + h * c, box.w, box.h, axis.cos, axis.sin};
}

// False only where the overlap is surely 0, and so true for NaN.
template <class V>
ROTLOSS_INLINE auto may_meet(const Prepared<V>& a, const Prepared<V>& b) {
  return !((abs(a.x - b.x) > a.reach_x + b.reach_x) | (abs(a.y - b.y) > a.reach_y + b.reach_y));
}

template <unsigned Wrt, class V>
ROTLOSS_INLINE Pair<V, Wrt> pair_of(const Prepared<V>& a, const Prepared<V>& b) {
  const V s = a.sin * b.cos - a.cos * b.sin, c = a.cos * b.cos + a.sin * b.sin;
  // Parallel boxes get an exact cosine, so that a box scores exactly 1 against itself.
  const Direction<V> between = {select(s == 0, flip(V(1), c), c), s};
  return {{a.x, a.y, a.w, a.h, 0}, {b.x, b.y, b.w, b.h, 0}, between, {b.cos, b.sin}, false};
}

template <class V>
ROTLOSS_INLINE V prepared_overlap(const Prepared<V>& a, const Prepared<V>& b, bool over_a) {
  return overlap(pair_of<kNoGrad>(a, b), over_a).value + (a.x * 0 + b.x * 0);
}

// Adds upstream times the overlap's gradient, by `a` or by `b`, to `sum`. An upstream of 0 adds 0, even at a NaN box.
template <bool ByA, class V>
ROTLOSS_INLINE void add_overlap_gradient(Box<V>& sum, const Prepared<V>& a, const Prepared<V>& b, bool over_a,
                                         V upstream) {
  const auto q = pair_of<(ByA ? kGradPred : kGradTarget)>(a, b);
  const auto f = overlap(q, over_a);
  const Box<V> g = ByA ? q.grad_pred(f) : q.grad_target(f);
  const auto used = (upstream != 0) & may_meet(a, b);
  const V k = upstream + (a.x * 0 + b.x * 0);
  sum = {sum.x + only(used, g.x * k), sum.y + only(used, g.y * k), sum.w + only(used, g.w * k),
         sum.h + only(used, g.h * k), sum.angle + only(used, g.angle * k)};
}

// The rule of NMS: does `kept` remove `other`? Never if either is NaN.
template <class V>
ROTLOSS_INLINE auto suppresses(const Prepared<V>& kept, const Prepared<V>& other, V threshold) {
  return prepared_overlap(kept, other, false) > threshold;
}

}  // namespace rotloss::ROTLOSS_ISA
