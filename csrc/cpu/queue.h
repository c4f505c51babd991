// The one place where a formula is compiled for the CPU. A launcher queues registers of prepared boxes, has them
// evaluated, and takes the rows away; so it is compiled once for each shape, however many formulas there are.
#pragma once

#include "cpu/memory.h"

namespace rotloss::ROTLOSS_ISA {

template <class Shape, class T>
struct Queue {
  using V = Real<T>;
  using Prepared = PreparedOf<Shape, V>;
  static constexpr int kSize = 8;

  int count = 0;
  const Prepared *pred[kSize], *target[kSize];
  const Numbers<V, Shape::kWidth>* columns[kSize];  // their weights
  Row<V, Shape::kWidth> rows[kSize];
};

template <class Shape, class T>
using Evaluate = void (*)(Queue<Shape, T>&, const double* options);

template <class Wide, class V, class Narrow, int... I>
ROTLOSS_INLINE Wide join(const Narrow& first, const Narrow& second, std::integer_sequence<int, I...>) {
  Wide wide;
  ((field<V>(wide, 2 * I) = field<const V>(first, I), field<V>(wide, 2 * I + 1) = field<const V>(second, I)), ...);
  return wide;
}

template <class Wide, class V, class Narrow>
ROTLOSS_INLINE Wide join(const Narrow* const (&all)[8], int first, int second) {
  return join<Wide, V>(*all[first], *all[second], kUpTo<sizeof(Narrow) / sizeof(V)>);
}

template <class T>
ROTLOSS_INLINE void split(Real<T>& first, Real<T>& second, Real<T, true> both) {
  first.raw = both.raw.first;
  second.raw = both.raw.second;
}

template <class Formula, unsigned Wrt, class T>
void evaluate(Queue<typename Formula::Shape, T>& queue, const double* packed) {
  using Shape = typename Formula::Shape;
  using V = Real<T>;
  constexpr int W = Shape::kWidth;
  const auto options = unpack<Formula, T>(packed);
  const int count = queue.count;
  // Twin registers double the code, so only float32 with wide registers gets them.
  if constexpr (ROTLOSS_TWINS && sizeof(T) == 4 && !Shape::kColumnWeights) {
    using Twins = PreparedOf<Shape, Real<T, true>>;
    for (int k = 0; k < count; k += 2) {
      const int next = k + 1 < count ? k + 1 : k;
      const auto row = Shape::template row<Formula, Wrt, Real<T, true>>(
          join<Twins, V>(queue.pred, k, next), join<Twins, V>(queue.target, k, next), {}, options);
      auto &first = queue.rows[k], &second = queue.rows[k + 1];
      split(first.value, second.value, row.value);
      ROTLOSS_UNROLL
      for (int i = 0; i < W; ++i) {
        if constexpr (Wrt & kGradPred) split(first.grad_pred[i], second.grad_pred[i], row.grad_pred[i]);
        if constexpr (Wrt & kGradTarget) split(first.grad_target[i], second.grad_target[i], row.grad_target[i]);
      }
    }
  } else {
    for (int k = 0; k < count; ++k) {
      const auto row =
          Shape::template row<Formula, Wrt, V>(*queue.pred[k], *queue.target[k], *queue.columns[k], options);
      queue.rows[k].value = row.value;
      ROTLOSS_UNROLL
      for (int i = 0; i < W; ++i) {
        if constexpr (Wrt & kGradPred) queue.rows[k].grad_pred[i] = row.grad_pred[i];
        if constexpr (Wrt & kGradTarget) queue.rows[k].grad_target[i] = row.grad_target[i];
      }
    }
  }
}

template <class Formula, class T>
Evaluate<typename Formula::Shape, T> evaluator(const Job& job) {
  if constexpr (!Formula::kBoolean) {
    if (job.grad_target.data) return evaluate<Formula, kGradBoth, T>;
    if (job.grad_pred.data) return evaluate<Formula, kGradPred, T>;
  }
  return evaluate<Formula, kNoGrad, T>;
}

}  // namespace rotloss::ROTLOSS_ISA
