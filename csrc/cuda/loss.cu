// The one CUDA kernel that serves every loss: a thread to a row. Boxes pass through shared memory, so that global
// loads and stores are coalesced.
#include "cuda/launch.cuh"
#include "losses/all.h"

namespace rotloss::cuda {
namespace {

template <class T>
ROTLOSS_INLINE void copy_boxes(T* to, const T* from, int count) {
  ROTLOSS_UNROLL
  for (int k = 0; k < 5; ++k) {
    const int i = k * kThreads + threadIdx.x;
    if (i < 5 * count) to[i] = from[i];
  }
}

// A reducing launch of one block writes the result. With more, each block leaves its sum in `partials`.
template <class Loss, unsigned Wrt, class T>
__global__ void __launch_bounds__(kThreads) loss_kernel(const LossJob<T> job, const T scale, T* partials) {
  using V = Real<T>;
  __shared__ T pred[5 * kThreads], target[5 * kThreads], columns[5 * kThreads];
  const int me = threadIdx.x;
  T sum = 0;
  for (Index first = Index{blockIdx.x} * kThreads; first < job.rows; first += Index{gridDim.x} * kThreads) {
    const int count = job.rows - first < kThreads ? static_cast<int>(job.rows - first) : kThreads;
    copy_boxes(pred, job.pred + 5 * first, count);
    copy_boxes(target, job.target + 5 * first, count);
    if (job.weight_columns == 5) copy_boxes(columns, job.weight + 5 * first, count);
    __syncthreads();
    if (me < count) {
      Weight<V> weight;
      if (job.weight_columns == 1) weight.row = job.weight[first + me];
      if (job.weight_columns == 5) weight = Loss::from_columns(read_box(columns + 5 * me));
      Row<V> row = {0, {0, 0, 0, 0, 0}, {0, 0, 0, 0, 0}};
      if (weight.row != 0) {
        row =
            weighted_row<Loss, Wrt>(read_box(pred + 5 * me), read_box(target + 5 * me), weight, job.options, V(scale));
      }
      sum += row.value.raw;
      if (!job.reduce) job.value[first + me] = row.value.raw;
      if constexpr (Wrt != kNoGrad) write_box(pred + 5 * me, row.grad_pred);
      if constexpr (Wrt == kGradBoth) write_box(target + 5 * me, row.grad_target);
    }
    // After this barrier a thread touches only the shared numbers that it also fills in the next round.
    __syncthreads();
    if constexpr (Wrt != kNoGrad) copy_boxes(job.grad_pred + 5 * first, pred, count);
    if constexpr (Wrt == kGradBoth) copy_boxes(job.grad_target + 5 * first, target, count);
  }
  if (!job.reduce) return;
  sum = block_sum(sum);
  if (me == 0 && gridDim.x == 1) *job.value = sum * scale;
  if (me == 0 && gridDim.x > 1) partials[blockIdx.x] = sum;
}

template <class T>
__global__ void total_kernel(const T* partials, int count, T scale, T* value) {
  T sum = 0;
  for (int i = threadIdx.x; i < count; i += kThreads) sum += partials[i];
  sum = block_sum(sum);
  if (threadIdx.x == 0) *value = sum * scale;
}

template <class Loss, unsigned Wrt>
struct LossLaunch {
  template <class T>
  static void run(const LossJob<T>& job, T* partials, void* stream) {
    const auto blocks = static_cast<int>(std::clamp<Index>(pieces(job.rows, kThreads), 1, kLossWorkspace));
    const auto scale = static_cast<T>(job.scale);
    launch(loss_kernel<Loss, Wrt, T>, blocks, kThreads, stream, job, scale, partials);
    if (job.reduce && blocks > 1) launch(total_kernel<T>, 1, kThreads, stream, partials, blocks, scale, job.value);
  }
};

}  // namespace

std::string problem() {
  cudaFuncAttributes attributes;
  const cudaError_t error = cudaFuncGetAttributes(&attributes, total_kernel<float>);
  cudaGetLastError();
  return error == cudaSuccess ? "" : cudaGetErrorString(error);
}

template <class T>
void run(const LossJob<T>& job, T* workspace, void* stream) {
  dispatch_loss<LossLaunch>(job, workspace, stream);
}

template void run(const LossJob<float>&, float*, void*);
template void run(const LossJob<double>&, double*, void*);

}  // namespace rotloss::cuda
