// ProbIoU (Llerena et al., 2021): the Hellinger distance of the Gaussians that have the boxes' own covariance, S / 3.
#pragma once

#include "geometry/gaussian.h"

namespace rotloss::ROTLOSS_ISA {

struct ProbIou {
  static constexpr bool kWiden = true;

  template <class V, unsigned Wrt, class T>
  static ROTLOSS_INLINE auto value(const Pair<V, Wrt>& q, const T*) {
    const auto bhattacharyya = squared_separation(q) * 0.75 + log1p(determinant_excess(q) / side_product(q)) * 0.5;
    const auto f = sqrt(-expm1(-variable<1>(bhattacharyya.value)));
    return chain(f.value, f.partials[0], bhattacharyya);
  }
};

}  // namespace rotloss::ROTLOSS_ISA
