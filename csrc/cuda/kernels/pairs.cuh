// A matrix of pairs. A thread holds one prepared box, its own, in registers. It pairs that with the boxes of the other
// set, which its block prepares in shared memory, a tile at a time. Forward, the own boxes are those along the result's
// rows, so that stores are coalesced. Backward, they are those that get the gradient, and the pairs are evaluated
// again.
//
// The own boxes are cut into strips, and the others into chunks. A block's task is one strip against one chunk. Where a
// strip is narrower than the block, several groups of threads hold the same strip and share out the chunk.
#pragma once

#include "cuda/kernels/memory.cuh"
#include "geometry/bounds.h"

namespace rotloss::cuda {

// Quicker than a division in 64 bits, which is hardly ever needed.
ROTLOSS_INLINE Index quotient(Index a, Index b) {
  return (a | b) >> 32 ? a / b : static_cast<unsigned>(a) / static_cast<unsigned>(b);
}

template <class Formula, unsigned Wrt, class T>
__global__ void __launch_bounds__(kThreads)
    pairs_kernel(const Job job, const OptionsOf<Formula, T> options, const PairsPlan plan, const T scale) {
  using V = Real<T>;
  using Shape = typename Formula::Shape;
  constexpr int W = Shape::kWidth;
  constexpr bool culls = Formula::kZeroApart;
  __shared__ PreparedOf<Shape, V> others[kThreads];
  __shared__ Bounds<V> bounds[culls ? kThreads : 1];
  const int thread = threadIdx.x, threads = blockDim.x, group = thread / plan.strip_width,
            column = thread - group * plan.strip_width;
  const bool own_is_pred = Wrt == kNoGrad ? plan.own_is_pred : Wrt == kGradPred;
  T value_sum = 0;

  for (Index task = blockIdx.x; task < plan.tasks; task += gridDim.x) {
    const Index chunk_of_all = quotient(task, plan.strips), batch = quotient(chunk_of_all, plan.chunks);
    const Index strip_start = (task - chunk_of_all * plan.strips) * plan.strip_width, own_index = strip_start + column;
    const Index begin = (chunk_of_all - batch * plan.chunks) * plan.chunk_size;
    const Index end = begin + plan.chunk_size < job.shape[1] ? begin + plan.chunk_size : job.shape[1];
    const bool has_box = group < plan.groups && own_index < job.shape[2];
    const auto own = Shape::prepare(read_box<W, T>(
        plan.own, batch * plan.own.stride[0] + (has_box ? own_index : strip_start) * plan.own.stride[2]));
    const auto offset = [&](const View& view, Index i) {
      return batch * view.stride[0] + i * view.stride[1] + own_index * view.stride[2];
    };
    auto gradient_sum = filled<W>(V(0));

    for (Index tile_start = begin; tile_start < end; tile_start += threads) {
      const int count = end - tile_start < threads ? static_cast<int>(end - tile_start) : threads;
      __syncthreads();  // the last tile may still be in use
      if (thread < count) {
        const auto box = Shape::prepare(
            read_box<W, T>(plan.others, batch * plan.others.stride[0] + (tile_start + thread) * plan.others.stride[1]));
        others[thread] = box;
        if constexpr (culls) bounds[thread] = bounds_of(box);
      }
      __syncthreads();

      // Up to 32 others are culled before any is evaluated, so that a warp's few near pairs are evaluated side by side.
      for (int first = has_box ? group : count; first < count; first += kWarp * plan.groups) {
        unsigned near = 0, bit = 1;
        const int stop = first + kWarp * plan.groups < count ? first + kWarp * plan.groups : count;
        if constexpr (culls) {
          const auto own_bounds = bounds_of(own);
#pragma unroll 4
          for (int i = first; i < stop; i += plan.groups, bit += bit) near |= may_meet(own_bounds, bounds[i]) ? bit : 0;
          if (Wrt == kNoGrad && !job.reduce) {
            // The near pairs get zeros too, which is quicker than a branch.
            auto* out = static_cast<ValueOf<Formula, T>*>(job.value.data) + offset(job.value, tile_start + first);
#pragma unroll 4
            for (int i = first; i < stop; i += plan.groups, out += plan.value_step) *out = 0;
          }
        } else {
          near = ~0u >> (kWarp - (stop - first + plan.groups - 1) / plan.groups);
        }

        for (; near; near &= near - 1) {
          const int i = first + (__ffs(near) - 1) * plan.groups;
          auto column_weights = filled<W>(V(1));
          const V weight = job.weight.data
                               ? read_weight<Shape, T>(job.weight, offset(job.weight, tile_start + i), column_weights)
                               : 1;
          const V upstream = Wrt == kNoGrad ? 1 : read_number<T>(job.upstream, offset(job.upstream, tile_start + i));
          V value = 0;
          if (weight != 0 && upstream != 0) {
            const auto other = others[i];
            const auto pred = own_is_pred ? own : other, target = own_is_pred ? other : own;
            const auto result =
                evaluate_weighted<Formula, Wrt>(pred, target, weight, column_weights, options, V(scale));
            value = result.value;
            add(gradient_sum, times_or_zero(Wrt == kGradPred ? result.grad_pred : result.grad_target, upstream));
          }
          value_sum += value.raw;
          if (Wrt == kNoGrad && !job.reduce) {
            write_value<Formula>(job.value, offset(job.value, tile_start + i), value.raw);
          }
        }
      }
    }

    // The groups' sums for each own box are added up through shared memory.
    if constexpr (Wrt != kNoGrad) {
      __shared__ T sums[W * kThreads];
      ROTLOSS_UNROLL
      for (int k = 0; k < W; ++k) sums[W * thread + k] = gradient_sum[k].raw;
      __syncthreads();
      const int numbers =
          W * (job.shape[2] - strip_start < plan.strip_width ? static_cast<int>(job.shape[2] - strip_start)
                                                             : plan.strip_width);
      for (int k = thread; k < numbers; k += threads) {
        T x = 0;
        for (int g = 0; g < plan.groups; ++g) x += sums[W * plan.strip_width * g + k];
        static_cast<T*>(plan.gradient)[W * (chunk_of_all * job.shape[2] + strip_start) + k] = x;
      }
    }
  }
  if (Wrt == kNoGrad && job.reduce) write_block_sum(job, value_sum, scale);
}

}  // namespace rotloss::cuda
