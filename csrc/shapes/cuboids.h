// Boxes (x, y, z, dx, dy, dz, yaw), with z at the centre.
#pragma once

#include "geometry/prism.h"
#include "shapes/rectangles.h"

namespace rotloss::ROTLOSS_ISA {

struct Cuboids {
  static constexpr int kWidth = 7, kSideColumn = 3;
  static constexpr bool kColumnWeights = false, kHasBounds = true;

  template <class V>
  using Prepared = Cuboid<V>;

  template <class V>
  static ROTLOSS_INLINE Cuboid<V> prepare(const Numbers<V, 7>& box) {
    auto footprint = Rectangles::prepare(Numbers<V, 5>{box[0], box[1], box[3], box[4], box[6]});
    footprint.angle = nan_unless_finite(footprint.angle, Numbers<V, 2>{box[2], box[5]});
    return {footprint, box[2], box[5]};
  }

  template <class Formula, unsigned Wrt, class V, class Options>
  static ROTLOSS_INLINE Evaluation<V, 7> evaluate(const Cuboid<V>& pred, const Cuboid<V>& target, const Numbers<V, 7>&,
                                                  const Options& options) {
    Prisms<V, Wrt> q(pred, target);  // not const, as in rectangles.h
    const auto f = Formula::value(q, options);
    return {f.value, q.grad_pred(f), q.grad_target(f)};
  }
};

}  // namespace rotloss::ROTLOSS_ISA
