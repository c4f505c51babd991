// The one CPU loop that serves every loss.
#pragma once

#include "cpu/memory.h"
#include "losses/all.h"

namespace rotloss::ROTLOSS_ISA {

template <class Loss, unsigned Wrt>
struct LossLoop {
  template <class T>
  static double run(const LossJob<T>& given, Range rows) {
    // Twin registers double the code, so only float32 with SIMD gets them.
    constexpr bool twice = ROTLOSS_BYTES && sizeof(T) == 4;
    using V = Real<T, twice>;
    const LossJob<T> job = given;  // a copy, which the stores below cannot alias
    V sum = 0;
    for (Index i = rows.begin; i < rows.end; i += V::kLanes) {
      const Index left = rows.end - i;
      Weight<V> weight;
      if (job.weight_columns == 1) weight.row = load<twice>(job.weight + i, left);
      if (job.weight_columns == 5) weight = Loss::from_columns(load_boxes<twice>(job.weight + 5 * i, left));
      if (left < V::kLanes && job.weight_columns == 0) {
        T ones[V::kLanes];
        store(ones, V(1));
        weight.row = load<twice>(ones, left);
      }

      // Most rows of a dense head have no weight.
      if (!V::any(weight.row != 0)) {
        const Box<V> zero = {0, 0, 0, 0, 0};
        emit(job, i, left, Row<V>{0, zero, zero});
        continue;
      }
      const Row<V> row =
          weighted_row<Loss, Wrt>(load_boxes<twice>(job.pred + 5 * i, left),
                                  load_boxes<twice>(job.target + 5 * i, left), weight, job.options, V(job.scale));
      sum = sum + row.value;
      emit(job, i, left, row);
    }
    return sum_lanes(sum);
  }

  template <class T, class V>
  static ROTLOSS_INLINE void emit(const LossJob<T>& job, Index i, Index left, const Row<V>& row) {
    if (!job.reduce) store(job.value + i, row.value, left);
    if constexpr (Wrt != kNoGrad) store_boxes(job.grad_pred + 5 * i, row.grad_pred, left);
    if constexpr (Wrt == kGradBoth) store_boxes(job.grad_target + 5 * i, row.grad_target, left);
  }
};

template <class T>
double loss_rows(const LossJob<T>& job, Range rows) {
  return dispatch_loss<LossLoop>(job, rows);
}

template <class T>
void scale_rows(T* boxes, const T* factors, Range rows) {
  for (Index i = rows.begin; i < rows.end; i += Real<T>::kLanes) {
    const Index left = rows.end - i;
    const auto b = load_boxes(boxes + 5 * i, left);
    const auto k = load(factors + i, left);
    store_boxes(boxes + 5 * i, Box<Real<T>>{b.x * k, b.y * k, b.w * k, b.h * k, b.angle * k}, left);
  }
}

}  // namespace rotloss::ROTLOSS_ISA
