// How GWD and KLD turn a squared distance into a loss.
#pragma once

#include "engine/options.h"
#include "math/dual.h"

namespace rotloss::ROTLOSS_ISA {

ROTLOSS_CHOICE(DistanceFun, none, log1p, sqrt)

template <class T>
struct DistanceOptions {
  DistanceFun fun;
  T tau;
  bool sqrt;

  template <class Visitor>
  void each(Visitor option) {
    option("fun", fun);
    option("tau", tau, kZeroOrAtLeastOne);
    option("sqrt", sqrt);
  }
};

template <class V, unsigned Of, class T>
ROTLOSS_INLINE auto loss_from_distance(const Dual<V, Of>& distance, const DistanceOptions<T>& options) {
  auto f = variable<1>(max(distance.value, V(0)));
  if (options.sqrt) f = sqrt(f);
  if (options.fun == DistanceFun::log1p) f = log1p(f);
  if (options.fun == DistanceFun::sqrt) f = sqrt(f);
  if (options.tau != 0) {
    // 1 - 1/(tau + f), without the cancellation at tau = 1.
    const V inverse = 1 / (f.value + options.tau);
    f = chain((f.value + (options.tau - 1)) * inverse, inverse * inverse, f);
  }
  return chain(f.value, f.partials[0], distance);
}

}  // namespace rotloss::ROTLOSS_ISA
