// The rows launcher: each pair has boxes of its own.
#pragma once

#include "cpu/queue.h"
#include "cpu/staging.h"

namespace rotloss::ROTLOSS_ISA {

// Returns the sum of the rows' values.
template <class Shape, class T>
ROTLOSS_OUTLINE double run_rows(const Job& given, Evaluate<Shape, T> evaluate, Range rows) {
  using V = Real<T>;
  constexpr int W = Shape::kWidth, L = V::kLanes, kSize = Queue<Shape, T>::kSize;
  static_assert(kSize * L <= kStaged);
  const Job job = given;  // a copy, which the stores below cannot alias
  Queue<Shape, T> queue;
  PreparedOf<Shape, V> pred[kSize], target[kSize];
  Numbers<V, W> columns[kSize];
  const Numbers<V, W> ones = all<W>(V(1));
  const bool by_column = job.weight.data && job.weight.width > 1;
  for (int k = 0; k < kSize; ++k) {
    queue.pred[k] = &pred[k], queue.target[k] = &target[k], queue.columns[k] = by_column ? &columns[k] : &ones;
  }
  Stage<T, W> pred_stage, target_stage, column_stage;
  Stage<T, 1> weight_stage, upstream_stage, value_stage;
  const View value = job.reduce ? View{} : job.value;
  const V scale = job.scale;
  V sum = 0;

  for (Index first = rows.begin; first < rows.end; first += kSize * L) {
    const int count = static_cast<int>(least(rows.end - first, kSize * L));
    const T* preds = pred_stage.read(job.pred, job.shape, first, count);
    const T* targets = target_stage.read(job.target, job.shape, first, count);
    const T* weights = by_column         ? column_stage.read(job.weight, job.shape, first, count)
                       : job.weight.data ? weight_stage.read(job.weight, job.shape, first, count)
                                         : nullptr;
    V factors[kSize];
    unsigned used = 0;
    int k = 0;
    for (int i = 0; i < count; i += L) {
      if (by_column) columns[k] = load_boxes<W>(weights + i * W);
      const V weight = by_column ? weight_of_columns<Shape>(columns[k])
                       : weights ? load(weights + i)
                                 : only(lane_numbers<T>() < count - i, V(1));
      if (!V::any(weight != 0)) continue;  // as in most rows of a dense head
      pred[k] = Shape::prepare(load_boxes<W>(preds + i * W));
      target[k] = Shape::prepare(load_boxes<W>(targets + i * W));
      factors[k] = factor(weight, pred[k], target[k]);
      used |= 1u << i / L;
      ++k;
    }
    queue.count = k;
    if (k) evaluate(queue, job.options);

    const T* upstream = job.upstream.data ? upstream_stage.read(job.upstream, job.shape, first, count) : nullptr;
    T* values = value_stage.place(value, first, count);
    k = 0;
    for (int i = 0; i < count; i += L) {
      V x = 0;
      if (used >> i / L & 1) x = weighted(queue.rows[k].value, factors[k]), ++k;
      sum = sum + x;
      store(values + i, x);
    }
    value_stage.write(value, first, count);
    for (const bool by_target : {false, true}) {
      const View& gradient = by_target ? job.grad_target : job.grad_pred;
      if (!gradient.data) continue;
      T* out = pred_stage.place(gradient, first, count);
      k = 0;
      for (int i = 0; i < count; i += L) {
        if (used >> i / L & 1) {
          auto g = weighted(by_target ? queue.rows[k].grad_target : queue.rows[k].grad_pred, factors[k] * scale);
          if (upstream) g = times(g, load(upstream + i));
          store_boxes(out + i * W, g);
          ++k;
        } else {
          ROTLOSS_UNROLL
          for (int f = 0; f < W; ++f) store(out + i * W + f * L, V(0));
        }
      }
      pred_stage.write(gradient, first, count);
    }
  }
  return sum_lanes(sum);
}

// Multiplies the rows of job.grad_pred by job.upstream, in place.
template <int W, class T>
ROTLOSS_OUTLINE void scale_rows(const Job& job, Range rows) {
  using V = Real<T>;
  constexpr int L = V::kLanes;
  Stage<T, W> stage;
  Stage<T, 1> upstream_stage;
  for (Index first = rows.begin; first < rows.end; first += kStaged) {
    const Index count = least(rows.end - first, kStaged);
    const T* upstream = upstream_stage.read(job.upstream, job.shape, first, count);
    const T* from = stage.read(job.grad_pred, job.shape, first, count);
    T* to = stage.place(job.grad_pred, first, count);
    for (Index i = 0; i < count; i += L) {
      const auto factors = Transpose<V, W>::repeat(load(upstream + i), kUpTo<W>);
      ROTLOSS_UNROLL
      for (int f = 0; f < W; ++f) store(to + i * W + f * L, times(load(from + i * W + f * L), factors[f]));
    }
    stage.write(job.grad_pred, first, count);
  }
}

}  // namespace rotloss::ROTLOSS_ISA
