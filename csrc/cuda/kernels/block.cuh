// Sums over a warp and over a block, in a fixed order.
#pragma once

#include "cuda/plans.h"

namespace rotloss::cuda {

constexpr unsigned kWholeWarp = 0xFFFFFFFF;

// The team of a formula with `kShareable`. All its members get the same sum.
struct Warp {
  static constexpr int kSize = kWarp;

  static ROTLOSS_INLINE int member() { return threadIdx.x % kWarp; }
  template <class V>
  static ROTLOSS_INLINE V sum(V x) {
    ROTLOSS_UNROLL
    for (int step = kWarp / 2; step > 0; step /= 2) x = x + V(__shfl_sync(kWholeWarp, x.raw, member() ^ step));
    return x;
  }
};

// The sum over the block; valid in thread 0. Every thread of the block must call it.
template <class T>
__device__ T block_sum(T x) {
  __shared__ T warps[kThreads / kWarp];
  for (int step = kWarp / 2; step > 0; step /= 2) x += __shfl_down_sync(kWholeWarp, x, step);
  __syncthreads();  // an earlier call may still be reading
  if (threadIdx.x % kWarp == 0) warps[threadIdx.x / kWarp] = x;
  __syncthreads();
  if (threadIdx.x == 0) {
    for (unsigned i = 1; i < blockDim.x / kWarp; ++i) x += warps[i];
  }
  return x;
}

// Ends a reducing kernel. A grid of one block writes the result; with more, launch_total must follow.
template <class T>
__device__ void write_block_sum(const Job& job, T sum, T scale) {
  sum = block_sum(sum);
  if (threadIdx.x != 0) return;
  if (gridDim.x == 1) *static_cast<T*>(job.value.data) = sum * scale;
  if (gridDim.x > 1) static_cast<T*>(job.workspace.data)[blockIdx.x] = sum;
}

}  // namespace rotloss::cuda
