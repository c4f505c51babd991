// Rows of pairs: a thread to a pair, or a warp where a few pairs hold long sums. The cache makes a warp's loads cheap
// however the boxes lie. It does not do that for stores, so gradients leave through shared memory.
#pragma once

#include "cuda/kernels/memory.cuh"

namespace rotloss::cuda {

// The formula, with its long sum shared among a warp.
template <class Formula>
struct ByWarp : Formula {
  template <class Q, class Options>
  static ROTLOSS_INLINE auto value(const Q& q, const Options& options) {
    return Formula::value(q, options, Warp());
  }
};

// Every thread of the block must call it. The first thread of each team has that team's gradient.
template <int TeamSize, int W, class T>
ROTLOSS_INLINE void write_gradients(const View& view, Index first, int count, const Numbers<Real<T>, W>& gradient) {
  __shared__ T staged[W * kThreads];
  __syncthreads();  // an earlier call may still be reading
  ROTLOSS_UNROLL
  for (int k = 0; k < W; ++k) {
    if (threadIdx.x % TeamSize == 0) staged[W * (threadIdx.x / TeamSize) + k] = gradient[k].raw;
  }
  __syncthreads();
  if (sizeof(T) == 8 || view.storage == Storage::native) {
    T* out = static_cast<T*>(view.data) + W * first;
    ROTLOSS_UNROLL
    for (int k = 0; k < W; ++k) {
      if (const int i = k * kThreads + threadIdx.x; i < W * count) out[i] = staged[i];
    }
  } else {
#pragma unroll 1
    for (int i = threadIdx.x; i < W * count; i += kThreads) write_gradient(view, W * first + i, staged[i]);
  }
}

// `TeamSize` is the number of threads to a pair: 1 or kWarp.
template <class Formula, unsigned Wrt, int TeamSize, class T>
__global__ void __launch_bounds__(kThreads)
    rows_kernel(const Job job, const OptionsOf<Formula, T> options, const Index rows, const T scale) {
  using V = Real<T>;
  using Shape = typename Formula::Shape;
  using Evaluated = std::conditional_t<TeamSize == 1, Formula, ByWarp<Formula>>;
  constexpr int W = Shape::kWidth, rows_at_once = kThreads / TeamSize;
  T sum = 0;
  for (Index first = Index{blockIdx.x} * rows_at_once; first < rows; first += Index{gridDim.x} * rows_at_once) {
    const int count = rows - first < rows_at_once ? static_cast<int>(rows - first) : rows_at_once;
    const Index row = first + threadIdx.x / TeamSize;
    Evaluation<V, W> result = {0, filled<W>(V(0)), filled<W>(V(0))};
    if (row < rows) {
      auto column_weights = filled<W>(V(1));
      const V weight = job.weight.data
                           ? read_weight<Shape, T>(job.weight, offset_of(job.weight, job.shape, row), column_weights)
                           : 1;
      if (weight != 0) {
        const auto pred_numbers = read_box<W, T>(job.pred, offset_of(job.pred, job.shape, row));
        const auto target_numbers = read_box<W, T>(job.target, offset_of(job.target, job.shape, row));
        result = evaluate_weighted<Evaluated, Wrt>(Shape::prepare(pred_numbers), Shape::prepare(target_numbers), weight,
                                                   column_weights, options, V(scale));
        if (Wrt != kNoGrad && job.upstream.data) {
          const V upstream = read_number<T>(job.upstream, offset_of(job.upstream, job.shape, row));
          result = {result.value, times_or_zero(result.grad_pred, upstream),
                    times_or_zero(result.grad_target, upstream)};
        }
      }
      if (threadIdx.x % TeamSize == 0) {
        sum += result.value.raw;
        if (job.value.data && !job.reduce) write_value<Formula>(job.value, row, result.value.raw);
      }
    }
    if (Wrt & kGradPred && job.grad_pred.data) write_gradients<TeamSize>(job.grad_pred, first, count, result.grad_pred);
    if (Wrt & kGradTarget && job.grad_target.data) {
      write_gradients<TeamSize>(job.grad_target, first, count, result.grad_target);
    }
  }
  if (job.reduce) write_block_sum(job, sum, scale);
}

// A block to kThreads rows at a time.
template <int W, class T>
__global__ void __launch_bounds__(kThreads) scale_kernel(const Job job, const Index rows) {
  const bool one_upstream = job.upstream.flat && job.upstream.stride[2] == 0;
  if (one_upstream && read_number<T>(job.upstream, 0) == 1) return;
  for (Index first = Index{blockIdx.x} * kThreads; first < rows; first += Index{gridDim.x} * kThreads) {
    Real<T> products[W];
    ROTLOSS_UNROLL
    for (int k = 0; k < W; ++k) {
      if (const int i = k * kThreads + threadIdx.x; first + i / W < rows) {
        products[k] = times_or_zero(read_number<T>(job.grad_pred, W * first + i),
                                    read_number<T>(job.upstream, offset_of(job.upstream, job.shape, first + i / W)));
      }
    }
    ROTLOSS_UNROLL
    for (int k = 0; k < W; ++k) {
      if (const int i = k * kThreads + threadIdx.x; first + i / W < rows) {
        write_gradient(job.grad_pred, W * first + i, products[k].raw);
      }
    }
  }
}

}  // namespace rotloss::cuda
