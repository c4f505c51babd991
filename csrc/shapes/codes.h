// Five numbers as they are, such as a detector's encoded offsets. Each may have a weight of its own.
#pragma once

#include "engine/formula.h"

namespace rotloss::ROTLOSS_ISA {

struct Codes {
  static constexpr int kWidth = 5;
  static constexpr bool kColumnWeights = true, kHasBounds = false;

  template <class V>
  struct Prepared {
    V x, y, w, h, angle;
  };

  template <class V>
  static ROTLOSS_INLINE Prepared<V> prepare(const Numbers<V, 5>& box) {
    return {box[0], box[1], box[2], box[3], nan_unless_finite(box[4], Numbers<V, 4>{box[0], box[1], box[2], box[3]})};
  }

  // The formula turns the five differences into five losses.
  template <class Formula, unsigned Wrt, class V, class Options>
  static ROTLOSS_INLINE Evaluation<V, 5> evaluate(const Prepared<V>& p, const Prepared<V>& t,
                                                  const Numbers<V, 5>& weights, const Options& options) {
    const auto f =
        Formula::value(Numbers<V, 5>{p.x - t.x, p.y - t.y, p.w - t.w, p.h - t.h, p.angle - t.angle}, options);
    Evaluation<V, 5> result;
    V values[5];
    ROTLOSS_UNROLL
    for (int i = 0; i < 5; ++i) {
      values[i] = f[i].value * weights[i];
      result.grad_pred[i] = f[i].partials[0] * weights[i];
      result.grad_target[i] = -result.grad_pred[i];
    }
    result.value = (values[0] + values[1]) + (values[2] + values[3]) + values[4];
    return result;
  }
};

}  // namespace rotloss::ROTLOSS_ISA
