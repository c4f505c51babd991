// How GWD and KLD turn a squared distance into a loss. Options: fun (0 none, 1 log1p, 2 sqrt), tau, sqrt.
#pragma once

#include "math/dual.h"

namespace rotloss::ROTLOSS_ISA {

template <class V, unsigned Of, class T>
ROTLOSS_INLINE auto loss_from_distance(const Dual<V, Of>& distance, const T* options) {
  auto f = variable<1>(max(distance.value, V(0)));
  if (options[2] != 0) f = sqrt(f);
  if (options[0] == 1) f = log1p(f);
  if (options[0] == 2) f = sqrt(f);
  if (options[1] != 0) {
    // 1 - 1/(tau + f), without the cancellation at tau = 1.
    const V inverse = 1 / (f.value + options[1]);
    f = chain((f.value + (options[1] - 1)) * inverse, inverse * inverse, f);
  }
  return chain(f.value, f.partials[0], distance);
}

}  // namespace rotloss::ROTLOSS_ISA
