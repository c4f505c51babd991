// SmoothL1 on each of the five numbers (BWP-Det, equation 6).
#pragma once

#include "shapes/codes.h"
#include "terms/smooth_l1.h"

namespace rotloss::ROTLOSS_ISA {

struct SmoothL1 : On<Codes> {
  template <class T>
  struct Options {
    T beta, angle_period;

    template <class Visitor>
    void each(Visitor option) {
      option("beta", beta);
      option("angle_period", angle_period, kAboveZeroOrNone);
    }
  };

  template <class V, class T>
  static ROTLOSS_INLINE auto value(Numbers<V, 5> gaps, const Options<T>& options) {
    if (const T period = options.angle_period) gaps[4] = gaps[4] - nearest_integer(gaps[4] / period) * period;
    Numbers<Dual<V, 1>, 5> losses;
    ROTLOSS_UNROLL
    for (int i = 0; i < 5; ++i) losses[i] = smooth_l1(variable<1>(gaps[i]), options.beta);
    return losses;
  }
};

}  // namespace rotloss::ROTLOSS_ISA
