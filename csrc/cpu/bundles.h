// The loops for a formula that is 0 apart, with no weight. Their callers cull most pairs by their bounds, and list
// the registers that are left. So a loop has no branch to guess, and a tandem's registers need not be neighbours.
#pragma once

#include "cpu/line.h"

namespace rotloss::ROTLOSS_ISA {

// One register's worth of pairs: lane i of `pred` goes with lane i of `target`.
template <class Shape, class T>
struct Bundle {
  const PreparedOf<Shape, Real<T>>*pred, *target;
  T* values;  // receives a whole register
};

template <class Shape, class T>
using EvaluateBundles = void (*)(const Bundle<Shape, T>*, int count, const double* options);

template <class Formula, class T>
ROTLOSS_OUTLINE void evaluate_bundles(const Bundle<typename Formula::Shape, T>* bundles, int count,
                                      const double* option_values) {
  const auto options = unpack<Formula, T>(option_values);
  int i = 0;
  if constexpr (kHasTandem<T>) {
    using Tandem = Real<T, true>;
    using Prepared = PreparedOf<typename Formula::Shape, Tandem>;
    for (; i + 1 < count; i += 2) {
      const auto &first = bundles[i], &second = bundles[i + 1];
      const Tandem both =
          unweighted_value<Formula, Tandem>(join<Prepared, Real<T>>(*first.pred, *second.pred),
                                            join<Prepared, Real<T>>(*first.target, *second.target), options);
      store(first.values, tandem_part<0>(both)), store(second.values, tandem_part<1>(both));
    }
  }
  for (; i < count; ++i) {
    store(bundles[i].values, unweighted_value<Formula, Real<T>>(*bundles[i].pred, *bundles[i].target, options));
  }
}

template <class Formula, unsigned Wrt, class V, class Prepared, class Options>
ROTLOSS_INLINE auto unweighted_gradient(const Prepared& pred, const Prepared& target, const Options& options, V scale,
                                        V upstream) {
  const auto result =
      evaluate_weighted<Formula, Wrt>(pred, target, V(1), filled<Formula::Shape::kWidth>(V(1)), options, scale);
  return times_or_zero(Wrt == kGradPred ? result.grad_pred : result.grad_target, upstream);
}

// Adds the gradient by `pred` or by `target` to the line's sums, for the registers that the line lists. The line's
// boxes must be prepared.
template <class Formula, unsigned Wrt, class T>
double add_listed_gradients(const Line<typename Formula::Shape, T>& given, const Job& job) {
  using V = Real<T>;
  const auto line = given;  // a copy, which the stores below cannot alias
  const auto options = unpack<Formula, T>(job.options);
  const T scale = static_cast<T>(job.scale);
  const auto& gradient = Wrt == kGradPred ? line.grad_pred : line.grad_target;
  const auto pred = [&](unsigned start) -> auto& { return line.pred.prepared[start / V::kLanes * line.pred.step]; };
  const auto target = [&](unsigned start) -> auto& {
    return line.target.prepared[start / V::kLanes * line.target.step];
  };
  const auto sum = [&](unsigned start) -> auto& { return gradient.sums[start / V::kLanes * gradient.step]; };
  const int* next = line.starts;
  if constexpr (uses_tandem<Formula, Wrt, T>()) {
    using Tandem = Real<T, true>;
    using Prepared = PreparedOf<typename Formula::Shape, Tandem>;
    for (; next + 1 < line.starts_end; next += 2) {
      const int first = next[0], second = next[1];
      const auto upstream =
          join<Tandem, V>(load(line.upstream + first), load(line.upstream + second, line.count - second));
      const auto both = unweighted_gradient<Formula, Wrt, Tandem>(join<Prepared, V>(pred(first), pred(second)),
                                                                  join<Prepared, V>(target(first), target(second)),
                                                                  options, scale, upstream);
      add(sum(first), tandem_part<0>(both)), add(sum(second), tandem_part<1>(both));
    }
  }
  for (; next < line.starts_end; ++next) {
    const V upstream = load(line.upstream + *next, line.count - *next);
    add(sum(*next), unweighted_gradient<Formula, Wrt, V>(pred(*next), target(*next), options, scale, upstream));
  }
  return 0;
}

}  // namespace rotloss::ROTLOSS_ISA
