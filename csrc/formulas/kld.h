// Kullback-Leibler divergence of the target from the prediction (Yang et al., NeurIPS 2021).
#pragma once

#include "shapes/rectangles.h"
#include "terms/distance.h"

namespace rotloss::ROTLOSS_ISA {

struct Kld : On<Rectangles> {
  static constexpr bool kWiden = true;

  template <class T>
  struct Options : DistanceOptions<T> {
    T alpha;

    template <class Visitor>
    void each(Visitor option) {
      DistanceOptions<T>::each(option);
      option("alpha", alpha, kAboveZero);
    }
  };

  template <class V, unsigned Wrt, class T>
  static ROTLOSS_INLINE auto value(const Pair<V, Wrt>& q, const Options<T>& options) {
    const auto centre = (square(q.along / q.p1) + square(q.across / q.p2)) * (0.5 / square(V(options.alpha)));
    // The trace and log-determinant terms, regrouped into parts that each vanish at a match.
    const auto a = q.t1 / q.p1;
    const auto d = q.t2 / q.p2;
    const auto shape = (square(q.c * (a - d)) + square(q.s * (q.t2 / q.p1 - q.t1 / q.p2))) * 0.5;
    const auto ratio = a * d;
    const V r = ratio.value;
    const auto size = chain(excess_over_log(r), (r - 1) / r, ratio);
    return loss_from_distance(centre + (shape + size), options);
  }
};

}  // namespace rotloss::ROTLOSS_ISA
