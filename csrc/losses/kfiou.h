// KFIoU (Yang et al., ICLR 2023): the overlap of the Gaussians' Kalman product, and SmoothL1 on the centres.
// Options: fun (0 none, 1 ln, 2 exp), beta.
#pragma once

#include "geometry/gaussian.h"
#include "losses/smooth_l1.h"

namespace rotloss::ROTLOSS_ISA {

struct Kfiou {
  static constexpr bool kWiden = true;

  template <class V, unsigned Wrt, class T>
  static ROTLOSS_INLINE auto value(const Pair<V, Wrt>& q, const T* options) {
    // A quarter of each area.
    const auto pred = q.p1 * q.p2;
    const auto target = q.t1 * q.t2;
    const auto shared = pred * target / sqrt(determinant(q));
    const auto ratio = shared / (pred + target - shared);
    const auto k = variable<1>(ratio.value);
    const auto f = options[0] == 0 ? 1 - k : options[0] == 1 ? -log(k) : expm1(1 - k);
    return chain(f.value, f.partials[0], ratio) + smooth_l1(q.dx * q.unit, options[1]) +
           smooth_l1(q.dy * q.unit, options[1]);
  }
};

}  // namespace rotloss::ROTLOSS_ISA
