// Gaussian Wasserstein distance (Yang et al., ICML 2021).
#pragma once

#include "shapes/rectangles.h"
#include "terms/distance.h"

namespace rotloss::ROTLOSS_ISA {

struct Gwd : On<Rectangles> {
  static constexpr bool kWiden = true;

  template <class T>
  struct Options : DistanceOptions<T> {
    T alpha;
    bool normalize;

    template <class Visitor>
    void each(Visitor option) {
      DistanceOptions<T>::each(option);
      option("alpha", alpha);
      option("normalize", normalize);
    }
  };

  template <class V, unsigned Wrt, class T>
  static ROTLOSS_INLINE auto value(const Pair<V, Wrt>& q, const Options<T>& options) {
    const auto p1 = q.p1;
    const auto p2 = q.p2;
    const auto t1 = q.t1;
    const auto t2 = q.t2;
    const auto cc = square(q.c), ss = square(q.s);
    // The shape term trace - 2 sqrt(coupling), multiplied out so that it does not cancel near a match.
    const auto trace = square(p1) + square(p2) + (square(t1) + square(t2));
    const auto coupling = cc * square(p1 * t1 + p2 * t2) + ss * square(p1 * t2 + p2 * t1);
    const auto straight = (square(p1 - t1) + square(p2 - t2)) * (square(p1 + t1) + square(p2 + t2));
    const auto crossed = (square(p1 - t2) + square(p2 - t1)) * (square(p1 + t2) + square(p2 + t1));
    const auto shape = (cc * straight + ss * crossed) / (trace + sqrt(coupling) * 2);
    const auto distance = square(q.dx) + square(q.dy) + shape * square(V(options.alpha));
    return loss_from_distance(
        options.normalize ? distance / (sqrt((p1 * p2) * (t1 * t2)) * 4) : distance * q.unit * q.unit, options);
  }
};

}  // namespace rotloss::ROTLOSS_ISA
