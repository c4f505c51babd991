// Boxes (cx, cy, w, h, angle), as the geometric formulas take them.
#pragma once

#include "engine/formula.h"
#include "geometry/bounds.h"
#include "geometry/pair.h"

namespace rotloss::ROTLOSS_ISA {

struct Rectangles {
  static constexpr int kWidth = 5, kSideColumn = 2;
  static constexpr bool kColumnWeights = false, kHasBounds = true;

  template <class V>
  using Prepared = Rectangle<V>;

  template <class V>
  static ROTLOSS_INLINE Rectangle<V> prepare(const Numbers<V, 5>& box) {
    return {box[0],
            box[1],
            box[2],
            box[3],
            nan_unless_finite(box[4], Numbers<V, 4>{box[0], box[1], box[2], box[3]}),
            direction(tame_angle(box[4]))};
  }

  template <class Formula, unsigned Wrt, class V, class Options>
  static ROTLOSS_INLINE Evaluation<V, 5> evaluate(const Rectangle<V>& pred, const Rectangle<V>& target,
                                                  const Numbers<V, 5>&, const Options& options) {
    // Not const: GCC would keep all of it in memory, and copy its parts there piece by piece.
    Pair<V, kVariables<Wrt>> q(pred, target, Formula::kWiden);
    const auto f = Formula::value(q, options);
    return {f.value, q.grad_pred(f), q.grad_target(f)};
  }
};

}  // namespace rotloss::ROTLOSS_ISA
