// One row of any loss, with the rules that all of them share: weights, rows of weight 0, and non-finite boxes.
#pragma once

#include "geometry/pair.h"

namespace rotloss::ROTLOSS_ISA {

template <class V>
struct Row {
  V value;
  Box<V> grad_pred, grad_target;
};

template <class V>
struct Weight {
  V row = 1;
  Box<V> columns = {1, 1, 1, 1, 1};
};

// Makes a loss of a Formula, which has `value(pair, options)` and says whether thin boxes are widened.
template <class Formula>
struct Geometric {
  template <class V>
  static ROTLOSS_INLINE Weight<V> from_columns(const Box<V>& w) {
    return {(w.x + w.y + w.w + w.h + w.angle) / 5};
  }

  template <unsigned Wrt, class V, class T>
  static ROTLOSS_INLINE Row<V> row(const Box<V>& pred, const Box<V>& target, const Box<V>&, const T* options) {
    const V heading = tame_angle(target.angle);
    const Pair<V, Wrt> q(pred, target, direction_between(tame_angle(pred.angle), heading), direction(heading),
                         Formula::kWiden);
    const auto f = Formula::value(q, options);
    return {f.value, q.grad_pred(f), q.grad_target(f)};
  }
};

template <class V>
ROTLOSS_INLINE Box<V> scaled_where(typename V::Mask used, const Box<V>& g, V k) {
  return {only(used, g.x * k), only(used, g.y * k), only(used, g.w * k), only(used, g.h * k), only(used, g.angle * k)};
}

// `scale` multiplies the gradients only: the caller applies it to the sum of the values.
template <class Loss, unsigned Wrt, class V, class T>
ROTLOSS_INLINE Row<V> weighted_row(const Box<V>& pred, const Box<V>& target, const Weight<V>& weight, const T* options,
                                   V scale) {
  const auto used = weight.row != 0;
  const V k = weight.row + (poison(pred) + poison(target));
  const Row<V> row = Loss::template row<Wrt>(pred, target, weight.columns, options);
  return {only(used, row.value * k), scaled_where(used, row.grad_pred, k * scale),
          scaled_where(used, row.grad_target, k * scale)};
}

}  // namespace rotloss::ROTLOSS_ISA
