// Quadratic within `beta` of 0, and linear beyond.
#pragma once

#include "math/dual.h"

namespace rotloss::ROTLOSS_ISA {

template <class V, unsigned Of, class T>
ROTLOSS_INLINE auto smooth_l1(const Dual<V, Of>& x, T beta) {
  const V size = abs(x.value), slope = select(size < beta, x.value * (1 / V(beta)), sign(x.value));
  return chain(select(size < beta, x.value * slope * 0.5, size - V(beta) * 0.5), slope, x);
}

}  // namespace rotloss::ROTLOSS_ISA
