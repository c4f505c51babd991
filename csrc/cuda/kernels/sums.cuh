// The second step of every sum that spans blocks.
#pragma once

#include "cuda/kernels/block.cuh"

namespace rotloss::cuda {

// A warp to each result.
template <class T>
__global__ void total_kernel(const T* parts, Index results, Index count, Index size, T scale, T* out) {
  const Index warps = blockDim.x / kWarp;
  for (Index i = blockIdx.x * warps + threadIdx.x / kWarp; i < results; i += gridDim.x * warps) {
    const T* terms = parts + i / size * count * size + i % size;
    T sum = 0;
#pragma unroll 16
    for (Index k = threadIdx.x % kWarp; k < count; k += kWarp) sum += terms[k * size];
    for (int step = kWarp / 2; step > 0; step /= 2) sum += __shfl_down_sync(kWholeWarp, sum, step);
    if (threadIdx.x % kWarp == 0) out[i] = sum * scale;
  }
}

}  // namespace rotloss::cuda
