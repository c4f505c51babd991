// Two upright cuboids: their footprints as a Pair, and their heights in a unit of their own. The functions here give
// the exact IoU formulas volumes in place of areas.
#pragma once

#include "geometry/enclosure.h"
#include "geometry/intersection.h"

namespace rotloss::ROTLOSS_ISA {

// The variables beyond a Pair's: the centres' difference in height, and the half heights.
enum : unsigned { kDz = 256, kP3 = 512, kT3 = 1024 };

template <class V>
struct Cuboid : Rectangle<V> {
  V z, height;
};

template <class V, unsigned Wrt>
struct Prisms {
  static constexpr unsigned kOwn = (Wrt & kGradPred ? kDz | kP3 : 0) | (Wrt & kGradTarget ? kDz | kT3 : 0);

  Pair<V, kVariables<Wrt>> flat;
  V unit;
  Dual<V, kDz & kOwn> dz;
  Dual<V, kP3 & kOwn> p3;
  Dual<V, kT3 & kOwn> t3;

  ROTLOSS_INLINE Prisms(const Cuboid<V>& pred, const Cuboid<V>& target) : flat(pred, target, false) {
    const V gap = pred.z - target.z, p = abs(pred.height), t = abs(target.height);
    unit = floor_power_of_two(max(max(p, t) * 0.5, max(abs(gap) * kThinnestOfDistance, V(kSmallestUnit))));
    inverse_ = invert_power_of_two(unit);
    const V half = inverse_ * 0.5;
    dz = variable<kDz & kOwn>(gap * inverse_);
    p3 = variable<kP3 & kOwn>(p * half);
    t3 = variable<kT3 & kOwn>(t * half);
    pred_slope_ = only(p > 0, flip(half, pred.height));
    target_slope_ = only(t > 0, flip(half, target.height));
  }

  // The height that both span; below 0 where one is above the other.
  ROTLOSS_INLINE auto shared_height() const {
    const V top = share(t3.value, dz.value + p3.value), bottom = share(dz.value - p3.value, -t3.value);
    const V height = min((p3.value + t3.value) - abs(dz.value), min(p3.value, t3.value) * 2);
    return chain(height, top - bottom, dz, top + bottom, p3, 2 - (top + bottom), t3);
  }

  template <unsigned Of>
  ROTLOSS_INLINE Numbers<V, 7> grad_pred(const Dual<V, Of>& f) const {
    const auto g = flat.grad_pred(f);
    return {g[0], g[1], f.template partial<kDz>() * inverse_, g[2], g[3], f.template partial<kP3>() * pred_slope_,
            g[4]};
  }
  template <unsigned Of>
  ROTLOSS_INLINE Numbers<V, 7> grad_target(const Dual<V, Of>& f) const {
    const auto g = flat.grad_target(f);
    return {g[0], g[1], -(f.template partial<kDz>() * inverse_), g[2], g[3], f.template partial<kT3>() * target_slope_,
            g[4]};
  }

 private:
  V inverse_, pred_slope_, target_slope_;
};

template <class V, unsigned Wrt>
ROTLOSS_INLINE auto intersection_size(const Prisms<V, Wrt>& q) {
  const auto height = q.shared_height();
  return intersection_size(q.flat) * chain(max(height.value, V(0)), only(height.value > 0, V(1)), height);
}

template <class V, unsigned Wrt>
ROTLOSS_INLINE auto pred_size(const Prisms<V, Wrt>& q) {
  return pred_size(q.flat) * (q.p3 * 2);
}

template <class V, unsigned Wrt>
ROTLOSS_INLINE auto target_size(const Prisms<V, Wrt>& q) {
  return target_size(q.flat) * (q.t3 * 2);
}

// The prism on the footprints' convex hull that holds both.
template <class V, unsigned Wrt>
ROTLOSS_INLINE auto hull_size(const Prisms<V, Wrt>& q) {
  return hull_size(q.flat) * ((q.p3 + q.t3) * 2 - q.shared_height());
}

template <class V, unsigned Wrt>
ROTLOSS_INLINE auto squared_relative_distance(const Prisms<V, Wrt>& q) {
  // Lengths are compared in the larger of the two units.
  const V per_unit = invert_power_of_two(max(q.unit, q.flat.unit));
  const V level = square(q.flat.unit * per_unit), upright = square(q.unit * per_unit);
  const auto pred = square(q.p3) * (upright * 4);
  const auto target = square(q.t3) * (upright * 4);
  const auto between = square(abs(q.dz) + (q.p3 + q.t3)) * upright;
  Rises<V> rises = {level, pred.value, target.value, between.value};
  const auto across = squared_diameter<true>(q.flat, &rises);
  return ratio_or_zero(
      (square(q.flat.dx) + square(q.flat.dy)) * level + square(q.dz) * upright,
      chain(across.value, level, across, rises.pred, pred, rises.target, target, rises.between, between));
}

}  // namespace rotloss::ROTLOSS_ISA
