// What every CUDA kernel here needs: a checked launch and a sum over the block.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <stdexcept>

#include "cuda/backend.h"
#include "geometry/pair.h"

namespace rotloss::cuda {

using namespace ROTLOSS_ISA;

constexpr int kWarp = 32, kThreads = 256;
constexpr unsigned kWholeWarp = 0xFFFFFFFF;

__host__ __device__ inline Index pieces(Index count, Index size) { return (count + size - 1) / size; }

// Kernels stride over their work by the grid's size, so a capped grid serves any amount of it.
template <class... Parameters, class... Arguments>
void launch(void (*kernel)(Parameters...), Index blocks, int threads, void* stream, Arguments... arguments) {
  if (blocks == 0) return;
  const auto grid = static_cast<unsigned>(std::min<Index>(blocks, 1 << 20));
  kernel<<<grid, threads, 0, static_cast<cudaStream_t>(stream)>>>(arguments...);
  if (const cudaError_t error = cudaGetLastError(); error != cudaSuccess) {
    throw std::runtime_error(std::string("a rotloss CUDA kernel failed to launch: ") + cudaGetErrorString(error));
  }
}

// Enough whole warps for `work` items, up to kThreads.
inline int threads_for(Index work) {
  return kWarp * static_cast<int>(std::clamp<Index>(pieces(work, kWarp), 1, kThreads / kWarp));
}

// The sum over the block, in a fixed order; valid in thread 0. Every thread of the block must call it.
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

template <class T>
ROTLOSS_INLINE Box<Real<T>> read_box(const T* from) {
  return {from[0], from[1], from[2], from[3], from[4]};
}

template <class T>
ROTLOSS_INLINE void write_box(T* to, const Box<Real<T>>& box) {
  to[0] = box.x.raw;
  to[1] = box.y.raw;
  to[2] = box.w.raw;
  to[3] = box.h.raw;
  to[4] = box.angle.raw;
}

}  // namespace rotloss::cuda
