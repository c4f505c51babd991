// KFIoU (Yang et al., ICLR 2023): the overlap of the Gaussians' Kalman product, and SmoothL1 on the centres.
#pragma once

#include "geometry/gaussian.h"
#include "shapes/rectangles.h"
#include "terms/smooth_l1.h"

namespace rotloss::ROTLOSS_ISA {

ROTLOSS_CHOICE(KfiouFun, none, ln, exp)

struct Kfiou : On<Rectangles> {
  static constexpr bool kWiden = true;

  template <class T>
  struct Options {
    KfiouFun fun;
    T beta;

    template <class Visitor>
    void each(Visitor option) {
      option("fun", fun);
      option("beta", beta);
    }
  };

  template <class V, unsigned Wrt, class T>
  static ROTLOSS_INLINE auto value(const Pair<V, Wrt>& q, const Options<T>& options) {
    // A quarter of each area.
    const auto pred = q.p1 * q.p2;
    const auto target = q.t1 * q.t2;
    const auto shared = pred * target / sqrt(determinant(q));
    const auto ratio = shared / (pred + target - shared);
    const auto k = variable<1>(ratio.value);
    const auto f = options.fun == KfiouFun::none ? 1 - k : options.fun == KfiouFun::ln ? -log(k) : expm1(1 - k);
    return chain(f.value, f.partials[0], ratio) + smooth_l1(q.dx * q.unit, options.beta) +
           smooth_l1(q.dy * q.unit, options.beta);
  }
};

}  // namespace rotloss::ROTLOSS_ISA
