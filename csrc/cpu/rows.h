// The rows launcher: each pair has boxes of its own.
#pragma once

#include "cpu/line.h"
#include "cpu/staging.h"

namespace rotloss::ROTLOSS_ISA {

// Returns the sum of the rows' values.
template <class Shape, class T>
ROTLOSS_OUTLINE double run_rows(const Job& job, Evaluate<Shape, T> evaluate, Range rows) {
  constexpr int W = Shape::kWidth;
  StagingBuffer<T, W> pred, target, column_weights;  // a gradient reuses the buffer of its boxes
  StagingBuffer<T, 1> weight, upstream, value;
  const View values = job.reduce ? View{} : job.value;
  double sum = 0;
  // What is staged should stay in the first cache.
  const Index size =
      pred.needs_no_copy(job.pred, job.pred.stride[2]) && target.needs_no_copy(job.target, job.target.stride[2])
          ? kStaged<T>
          : 256;
  for (Index first = rows.begin; first < rows.end; first += size) {
    Line<Shape, T> line = {smaller(rows.end - first, size)};
    line.pred.numbers = pred.read(job.pred, job.shape, first, line.count);
    line.target.numbers = target.read(job.target, job.shape, first, line.count);
    if (job.weight.width > 1) {
      line.column_weights = column_weights.read(job.weight, job.shape, first, line.count);
    } else {
      line.weight = weight.read(job.weight, job.shape, first, line.count);
    }
    line.upstream = upstream.read(job.upstream, job.shape, first, line.count);
    line.value = value.destination(values, first);
    line.grad_pred.numbers = pred.destination(job.grad_pred, first);
    line.grad_target.numbers = target.destination(job.grad_target, first);
    sum += evaluate(line, job);
    value.write(values, first, line.count);
    pred.write(job.grad_pred, first, line.count);
    target.write(job.grad_target, first, line.count);
  }
  return sum;
}

// Multiplies the rows of job.grad_pred by job.upstream, in place.
template <int W, class T>
ROTLOSS_OUTLINE void scale_rows(const Job& job, Range rows) {
  using V = Real<T>;
  constexpr int L = V::kLanes;
  StagingBuffer<T, W> stage;
  StagingBuffer<T, 1> upstream_stage;
  for (Index first = rows.begin; first < rows.end; first += kStaged<T>) {
    const Index count = smaller(rows.end - first, kStaged<T>);
    const T* upstream = upstream_stage.read(job.upstream, job.shape, first, count);
    stage.read(job.grad_pred, job.shape, first, count);
    T* numbers = stage.destination(job.grad_pred, first);
    Index i = 0;
    for (; i + L <= count; i += L) {
      const auto factors = Transpose<V, W>::repeat(load(upstream + i), kUpTo<W>);
      ROTLOSS_UNROLL
      for (int f = 0; f < W; ++f)
        store(numbers + i * W + f * L, times_or_zero(load(numbers + i * W + f * L), factors[f]));
    }
    if (const Index remaining = count - i) {
      store_boxes(numbers + i * W,
                  times_or_zero(load_boxes<W>(numbers + i * W, remaining), load(upstream + i, remaining)), remaining);
    }
    stage.write(job.grad_pred, first, count);
  }
}

}  // namespace rotloss::ROTLOSS_ISA
