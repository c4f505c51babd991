// ProbIoU (Llerena et al., 2021): the Hellinger distance of the Gaussians that have the boxes' own covariance, S / 3.
#pragma once

#include "geometry/gaussian.h"
#include "shapes/rectangles.h"

namespace rotloss::ROTLOSS_ISA {

struct Probiou : On<Rectangles> {
  static constexpr bool kWiden = true;

  template <class V, unsigned Wrt>
  static ROTLOSS_INLINE auto value(const Pair<V, Wrt>& q, NoOptions) {
    const auto bhattacharyya = squared_separation(q) * 0.75 + log1p(determinant_excess(q) / side_product(q)) * 0.5;
    const auto f = sqrt(-expm1(-variable<1>(bhattacharyya.value)));
    return chain(f.value, f.partials[0], bhattacharyya);
  }
};

}  // namespace rotloss::ROTLOSS_ISA
