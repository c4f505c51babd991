// From the ratio J of two concentric ellipses to JIoU's loss or score, with the centre term.
#pragma once

#include "engine/options.h"
#include "geometry/gaussian.h"

namespace rotloss::ROTLOSS_ISA {

ROTLOSS_CHOICE(JiouMode, log, linear)

template <class T>
struct JiouOptions {
  T center_weight;
  JiouMode mode;
  bool score;  // give exp(-loss), whatever the mode?

  template <class Visitor>
  void each(Visitor option) {
    option("center_weight", center_weight);
    option("mode", mode);
    option("score", score);
  }
};

// hypot(-ln J, center_weight * 4/pi * d), where d^2 = 2 * squared_separation.
template <class V, unsigned Wrt, class Ratio, class T>
ROTLOSS_INLINE auto jiou_from_ratio(const Pair<V, Wrt>& q, const Ratio& ratio, const JiouOptions<T>& options) {
  const V lowest = kThinnest * kThinnest, j = only(!q.empty, min(ratio.value, V(1)));
  const V log_j = log(max(j, lowest));
  const auto shape = chain(log_j * log_j, only(j > lowest, (log_j + log_j) / j), ratio);
  const auto squared = shape + squared_separation(q) * (square(V(options.center_weight)) * (32 / (kPi * kPi)));
  auto f = sqrt(variable<1>(squared.value));
  if (options.score || options.mode == JiouMode::linear) {
    const auto e = exponential(-f.value);
    const V score = only(!q.empty, e.exp);
    f = options.score ? chain(score, -score, f) : chain(select(q.empty, V(1), 0 - e.expm1), score, f);
  }
  return chain(f.value, f.partials[0], squared);
}

}  // namespace rotloss::ROTLOSS_ISA
