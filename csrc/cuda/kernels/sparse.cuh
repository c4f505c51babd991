// The non-zero pairs of two sets. A thread holds one row's box and walks through one chunk of the columns: once to
// count its pairs, and once more to write them where the counts before it end. So they come out in order.
#pragma once

#include "cuda/kernels/memory.cuh"

namespace rotloss::cuda {

template <class Formula, class T>
ROTLOSS_INLINE auto column_box(const SparseJob& job, Index index) {
  constexpr int W = Formula::Shape::kWidth;
  return Formula::Shape::prepare(read_box<W>(static_cast<const T*>(job.second) + W * index));
}

// Fills the workspace with the bounds of the columns' boxes.
template <class Formula, class T>
__global__ void __launch_bounds__(kThreads) bounds_kernel(const SparseJob job) {
  const Index count = job.batches * job.m;
  for (Index i = Index{blockIdx.x} * kThreads + threadIdx.x; i < count; i += Index{gridDim.x} * kThreads) {
    auto bounds = bounds_of(column_box<Formula, T>(job, i));
    // A boolean formula is false for a box that is not finite, as padding often is. So it gets bounds that meet no
    // other.
    if (Formula::kBoolean && bounds.x != bounds.x) bounds = {0, 0, -INFINITY, -INFINITY};
    static_cast<Bounds<Real<T>>*>(job.workspace)[i] = bounds;
  }
}

// Counts if the job has `counts`, and otherwise lists. One kernel does both, so that they cannot disagree.
template <class Formula, class T>
__global__ void __launch_bounds__(kThreads)
    sparse_kernel(const SparseJob job, const OptionsOf<Formula, T> options, const Index chunks) {
  using V = Real<T>;
  constexpr int W = Formula::Shape::kWidth, own_width = kPredWidthOf<Formula>;
  const Index rows = job.batches * job.n, chunk_size = ceil_div(job.m, chunks);
  // A warp's threads take neighbouring rows and the same columns, so one load of bounds serves them all.
  for (Index task = Index{blockIdx.x} * kThreads + threadIdx.x; task < rows * chunks;
       task += Index{gridDim.x} * kThreads) {
    const Index chunk = task / rows, row = task - chunk * rows, cell = row * chunks + chunk;
    Index next = job.counts || cell == 0 ? 0 : job.ends[cell - 1];
    const Index last = job.counts ? job.m : job.ends[cell];
    if (next == last) continue;

    auto numbers = filled<W>(V(0));
    ROTLOSS_UNROLL
    for (int i = 0; i < own_width; ++i) numbers[i] = flushed(static_cast<const T*>(job.first)[own_width * row + i]);
    const auto own = Formula::Shape::prepare(numbers);
    const auto own_bounds = bounds_of(own);
    const Index batch_start = row / job.n * job.m, begin = chunk * chunk_size;
    const Index end = begin + chunk_size < job.m ? begin + chunk_size : job.m;

    // Up to 32 columns are culled before any is evaluated, so that a warp's few near pairs are evaluated side by side.
    for (Index first = begin; first < end && next < last; first += kWarp) {
      const auto* bounds = static_cast<const Bounds<V>*>(job.workspace) + batch_start + first;
      const int count = end - first < kWarp ? static_cast<int>(end - first) : kWarp;
      unsigned near = 0, bit = 1;
#pragma unroll 8
      for (int i = 0; i < count; ++i, bit += bit) {
        const auto other = bounds[i];  // a copy is one load
        near |= may_meet(own_bounds, other) ? bit : 0;
      }
      for (; near && next < last; near &= near - 1) {
        const Index column = first + __ffs(near) - 1;
        const auto other = column_box<Formula, T>(job, batch_start + column);
        const T value = unweighted_value<Formula, V>(own, other, options).raw;
        if (Formula::kBoolean ? !(value > 0) : value == 0) continue;
        if (!job.counts) {
          job.rows[next] = row, job.columns[next] = column;
          if (!Formula::kBoolean) static_cast<T*>(job.values)[next] = value;
        }
        ++next;
      }
    }
    if (job.counts) job.counts[cell] = next;
  }
}

}  // namespace rotloss::cuda
