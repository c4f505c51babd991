// The second step of every sum that spans blocks, and the test that the kernels load.
#include "cuda/launch.cuh"

namespace rotloss::cuda {
namespace {

// A warp to each result.
template <class T>
__global__ void total_kernel(const T* parts, Index results, Index count, Index size, T scale, T* out) {
  const Index warps = blockDim.x / kWarp;
  for (Index i = blockIdx.x * warps + threadIdx.x / kWarp; i < results; i += gridDim.x * warps) {
    const T* mine = parts + i / size * count * size + i % size;
    T sum = 0;
#pragma unroll 16
    for (Index k = threadIdx.x % kWarp; k < count; k += kWarp) sum += mine[k * size];
    for (int step = kWarp / 2; step > 0; step /= 2) sum += __shfl_down_sync(kWholeWarp, sum, step);
    if (threadIdx.x % kWarp == 0) out[i] = sum * scale;
  }
}

}  // namespace

template <class T>
void total(const T* parts, Index batches, Index count, Index size, T scale, T* out, Place stream) {
  const Index results = batches * size;
  launch(total_kernel<T>, pieces(results * kWarp, kThreads), threads_for(results * kWarp), stream, parts, results,
         count, size, scale, out);
}

template void total(const float*, Index, Index, Index, float, float*, Place);
template void total(const double*, Index, Index, Index, double, double*, Place);

std::string obstacle() {
  cudaFuncAttributes attributes;
  const cudaError_t error = cudaFuncGetAttributes(&attributes, total_kernel<float>);
  cudaGetLastError();
  if (error == cudaErrorMemoryAllocation || error == cudaErrorDevicesUnavailable ||
      error == cudaErrorStreamCaptureUnsupported || error == cudaErrorStreamCaptureInvalidated) {
    check(error);
  }
  if (error == cudaErrorInsufficientDriver || error == cudaErrorUnsupportedPtxVersion ||
      error == cudaErrorCallRequiresNewerDriver) {
    return "driver";
  }
  return error == cudaSuccess ? "" : cudaGetErrorString(error);
}

}  // namespace rotloss::cuda
