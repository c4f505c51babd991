// SmoothL1 summed over the five numbers as they are (BWP-Det, equation 6). Options: beta, angle period or 0.
#pragma once

#include "losses/row.h"

namespace rotloss::ROTLOSS_ISA {

template <class V, unsigned Of, class T>
ROTLOSS_INLINE auto smooth_l1(const Dual<V, Of>& x, T beta) {
  const V size = abs(x.value), slope = select(size < beta, x.value * (1 / V(beta)), sign(x.value));
  return chain(select(size < beta, x.value * slope * 0.5, size - V(beta) * 0.5), slope, x);
}

struct SmoothL1 {
  template <class V>
  static ROTLOSS_INLINE Weight<V> from_columns(const Box<V>& w) {
    return {only(abs(w.x) + abs(w.y) + abs(w.w) + abs(w.h) + abs(w.angle) != 0, V(1)), w};
  }

  template <unsigned Wrt, class V, class T>
  static ROTLOSS_INLINE Row<V> row(const Box<V>& pred, const Box<V>& target, const Box<V>& weight, const T* options) {
    V turn = pred.angle - target.angle;
    if (options[1] != 0) turn = turn - nearest_integer(turn / options[1]) * options[1];
    const auto x = smooth_l1(variable<1>(pred.x - target.x), options[0]) * weight.x;
    const auto y = smooth_l1(variable<1>(pred.y - target.y), options[0]) * weight.y;
    const auto w = smooth_l1(variable<1>(pred.w - target.w), options[0]) * weight.w;
    const auto h = smooth_l1(variable<1>(pred.h - target.h), options[0]) * weight.h;
    const auto angle = smooth_l1(variable<1>(turn), options[0]) * weight.angle;
    const Box<V> g = {x.partials[0], y.partials[0], w.partials[0], h.partials[0], angle.partials[0]};
    return {(x.value + y.value) + (w.value + h.value) + angle.value, g, {-g.x, -g.y, -g.w, -g.h, -g.angle}};
  }
};

}  // namespace rotloss::ROTLOSS_ISA
