// The polar discretizer: a block to a box, and a thread to every blockDim-th direction.
#include "cuda/launch.cuh"
#include "geometry/ellipse.h"

namespace rotloss::cuda {
namespace {

template <class T>
__global__ void __launch_bounds__(kThreads) polar_kernel(const PolarJob<T> job) {
  using V = Real<T>;
  const Index n = job.samples;
  for (Index i = blockIdx.x; i < job.rows; i += gridDim.x) {
    const auto box = PolarBox<V>::of(read_box(job.boxes + 5 * i));
    Moments<V> sums;
    for (Index j = threadIdx.x; j < n; j += blockDim.x) {
      const Direction<V> theta = {job.directions[j], job.directions[n + j]};
      if (job.upstream) {
        box.accumulate(sums, theta, job.upstream[i * n + j]);
      } else {
        job.out[i * n + j] = box.radius(theta).raw;
      }
    }
    if (job.upstream) {
      sums = {block_sum(sums.along.raw), block_sum(sums.across.raw), block_sum(sums.mixed.raw)};
      if (threadIdx.x == 0) write_box(job.out + 5 * i, box.gradient(sums));
    }
  }
}

}  // namespace

template <class T>
void run(const PolarJob<T>& job, void* stream) {
  launch(polar_kernel<T>, job.rows, threads_for(job.samples / 8), stream, job);
}

template void run(const PolarJob<float>&, void*);
template void run(const PolarJob<double>&, void*);

}  // namespace rotloss::cuda
