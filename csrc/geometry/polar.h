// The polar discretizer for one box.
#pragma once

#include "geometry/ellipse.h"

namespace rotloss::ROTLOSS_ISA {

// The direction of the angle 2 pi i / n. In double, so that float32 gets it correctly rounded.
ROTLOSS_INLINE Direction<Real<double>> polar_direction(Real<double> i, Index n) { return direction(i * (2 * kPi / n)); }

template <class V>
struct PolarSums {
  Moments<V> moments;
  V used = 0;  // not 0 once any upstream gradient was not
};

template <class V>
struct PolarBox {
  Ellipse<V> ellipse;  // with its longer half side as the unit
  V unit;              // NaN if the box is not finite
  V w_slope, h_slope;

  static ROTLOSS_INLINE PolarBox of(const Numbers<V, 5>& box) {
    const V w = box[2], h = box[3], longest = max(max(abs(w), abs(h)), V(kSmallestUnit));
    const V r1 = abs(w) / longest, r2 = abs(h) / longest;
    return {{1 / max(r1, V(kThinnest)), 1 / max(r2, V(kThinnest)), direction(tame_angle(box[4]))},
            nan_unless_finite(only(r1 + r2 > 0, longest * 0.5), box),
            only(r1 > kThinnest, flip(V(0.5), w)),
            only(r2 > kThinnest, flip(V(0.5), h))};
  }

  ROTLOSS_INLINE V radius(Direction<V> theta) const { return unit / sqrt(ellipse.ray(theta).inverse_square_radius()); }

  ROTLOSS_INLINE void accumulate(PolarSums<V>& sums, Direction<V> theta, V upstream) const {
    const Ray<V> ray = ellipse.ray(theta);
    const V q = ray.inverse_square_radius();
    sums.moments.add(upstream / (q * sqrt(q)), ray);
    sums.used = sums.used + abs(upstream);
  }

  // `total` adds up the parts of a sum that lanes or threads hold.
  template <class Total>
  ROTLOSS_INLINE Numbers<V, 5> gradient(const PolarSums<V>& parts, Total total) const {
    const Moments<V> sums = {total(parts.moments.along), total(parts.moments.across), total(parts.moments.mixed)};
    const Numbers<V, 5> g = {0, 0, ellipse.by_r1(sums) * w_slope, ellipse.by_r2(sums) * h_slope,
                             ellipse.by_angle(sums) * unit};
    return scaled_where(total(parts.used) != 0, g, fma(unit, V(0), V(1)));
  }
};

}  // namespace rotloss::ROTLOSS_ISA
