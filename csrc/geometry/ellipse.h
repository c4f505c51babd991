// A box's inscribed ellipse in polar form (BWP-Det, equation 9, with the squares that the paper drops):
//
//   1 / rho^2 = (cos(theta - angle) / r1)^2 + (sin(theta - angle) / r2)^2
#pragma once

#include "geometry/pair.h"

namespace rotloss::ROTLOSS_ISA {

// The two terms above before squaring.
template <class V>
struct Ray {
  V along, across;

  ROTLOSS_INLINE V inverse_square_radius() const { return fma(along, along, across * across); }
};

// Sums of weight * along^2, weight * across^2 and weight * along * across, which the derivatives of rho are made of.
template <class V>
struct Moments {
  V along = 0, across = 0, mixed = 0;

  ROTLOSS_INLINE void add(V weight, const Ray<V>& ray) {
    const V weighted = weight * ray.along;
    along = fma(weighted, ray.along, along);
    across = fma(weight * ray.across, ray.across, across);
    mixed = fma(weighted, ray.across, mixed);
  }
};

template <class V>
struct Ellipse {
  V per_r1, per_r2;
  Direction<V> axis;

  // The same ellipse with angles counted from `origin`.
  ROTLOSS_INLINE Ellipse seen_from(Direction<V> origin) const {
    return {per_r1,
            per_r2,
            {fma(axis.cos, origin.cos, axis.sin * origin.sin), fma(axis.sin, origin.cos, -axis.cos * origin.sin)}};
  }

  // At theta, or at -theta.
  template <int Side = 1>
  ROTLOSS_INLINE Ray<V> ray(Direction<V> theta) const {
    return {axis.cos * per_r1 * theta.cos + axis.sin * per_r1 * theta.sin * Side,
            axis.cos * per_r2 * theta.sin * Side - axis.sin * per_r2 * theta.cos};
  }

  // The derivatives of -1 / (2 rho^2), summed with the weights that went into the moments.
  ROTLOSS_INLINE V by_r1(const Moments<V>& sums) const { return sums.along * per_r1; }
  ROTLOSS_INLINE V by_r2(const Moments<V>& sums) const { return sums.across * per_r2; }
  ROTLOSS_INLINE V by_angle(const Moments<V>& sums) const { return sums.mixed * (per_r2 / per_r1 - per_r1 / per_r2); }
};

}  // namespace rotloss::ROTLOSS_ISA
