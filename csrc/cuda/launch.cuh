// What every CUDA kernel here needs: a checked launch, and sums in a fixed order.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <stdexcept>

#include "cuda/backend.h"
#include "engine/registry.h"

namespace rotloss::cuda {

using namespace ROTLOSS_ISA;

constexpr int kWarp = 32, kThreads = 256;
constexpr unsigned kWholeWarp = 0xFFFFFFFF;

__host__ __device__ inline Index pieces(Index count, Index size) { return (count + size - 1) / size; }

inline void check(cudaError_t error) {
  if (error == cudaSuccess) return;
  cudaGetLastError();  // so that it is reported once
  throw std::runtime_error(std::string("a rotloss CUDA kernel failed: ") + cudaGetErrorString(error));
}

// Kernels stride over their work by the grid's size, so a capped grid serves any amount of it.
template <class... Parameters>
void launch(void (*kernel)(Parameters...), Index blocks, int threads, Place stream,
            std::common_type_t<Parameters>... arguments) {
  if (blocks == 0) return;
  void* addresses[] = {&arguments...};
  const dim3 grid(static_cast<unsigned>(std::min<Index>(blocks, 1 << 20)));
  check(cudaLaunchKernel(kernel, grid, dim3(threads), addresses, 0, reinterpret_cast<cudaStream_t>(stream)));
}

// Calls visit(Tag<Formula>(), T()) for the job's formula and type.
template <class AnyJob, class Visitor>
void dispatch(const AnyJob& job, Visitor visit) {
  with_formula(job.formula, [&](auto tag) { job.is_double ? visit(tag, double()) : visit(tag, float()); });
}

// Enough whole warps for `work` items, up to kThreads.
inline int threads_for(Index work) {
  return kWarp * static_cast<int>(std::clamp<Index>(pieces(work, kWarp), 1, kThreads / kWarp));
}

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

// Ends a reducing kernel. A grid of one block writes the result; with more, `total` must follow.
template <class T>
__device__ void leave_sum(const Job& job, T sum, T scale) {
  sum = block_sum(sum);
  if (threadIdx.x != 0) return;
  if (gridDim.x == 1) *static_cast<T*>(job.value.data) = sum * scale;
  if (gridDim.x > 1) static_cast<T*>(job.workspace.data)[blockIdx.x] = sum;
}

// The most blocks that a job's kernel may have.
inline Index block_limit(const Job& job) {
  return job.reduce ? std::clamp<Index>(job.workspace.size, 1, 4096) : Index{1} << 20;
}

// out[batch][i] = scale * the sum of parts[batch][..][i], for i below `size`. In sums.cu.
template <class T>
void total(const T* parts, Index batches, Index count, Index size, T scale, T* out, Place stream);

}  // namespace rotloss::cuda
