// Pairwise IoU. Forward: a block prepares a tile's boxes in shared memory and fills the tile in the output's order.
// Backward: a block to each box that receives a gradient, which needs no atomics and so is repeatable.
#include "cuda/launch.cuh"
#include "geometry/prepared.h"

namespace rotloss::cuda {
namespace {

template <class T>
__global__ void __launch_bounds__(kThreads) overlap_kernel(const PairwiseJob<T> job, int tile_rows, int tile_columns) {
  using V = Real<T>;
  __shared__ Prepared<V> a[kThreads], b[kThreads];
  const int me = threadIdx.x;
  const Index across = pieces(job.m, tile_columns), tiles = pieces(job.n, tile_rows) * across;
  for (Index task = blockIdx.x; task < job.batches * tiles; task += gridDim.x) {
    const Index batch = task / tiles, top = task % tiles / across * tile_rows, left = task % across * tile_columns;
    const int rows = job.n - top < tile_rows ? static_cast<int>(job.n - top) : tile_rows;
    const int columns = job.m - left < tile_columns ? static_cast<int>(job.m - left) : tile_columns;
    if (me < rows) a[me] = prepare(read_box(job.a + 5 * (batch * job.n + top + me)));
    if (me < columns) b[me] = prepare(read_box(job.b + 5 * (batch * job.m + left + me)));
    __syncthreads();
    T* out = job.out + (batch * job.n + top) * job.m + left;
    for (int k = me; k < rows * columns; k += kThreads) {
      const int i = k / columns, j = k % columns;
      out[i * job.m + j] = may_meet(a[i], b[j]) ? prepared_overlap(a[i], b[j], job.over_a).raw : T{0};
    }
    __syncthreads();
  }
}

template <bool ByA, class T>
__global__ void __launch_bounds__(kThreads) overlap_gradient_kernel(const PairwiseJob<T> job) {
  using V = Real<T>;
  const Index owners = ByA ? job.n : job.m, others = ByA ? job.m : job.n;
  const Index owner_stride = ByA ? job.a_stride : job.b_stride, other_stride = ByA ? job.b_stride : job.a_stride;
  for (Index owner = blockIdx.x; owner < job.batches * owners; owner += gridDim.x) {
    const Index batch = owner / owners;
    const auto one = prepare(read_box((ByA ? job.a : job.b) + 5 * owner));
    const T* upstream = job.upstream + batch * job.batch_stride + owner % owners * owner_stride;
    Box<V> sum = {0, 0, 0, 0, 0};
    for (Index j = threadIdx.x; j < others; j += blockDim.x) {
      const T g = upstream[j * other_stride];
      if (g == 0) continue;
      const auto other = prepare(read_box((ByA ? job.b : job.a) + 5 * (batch * others + j)));
      if (may_meet(one, other)) add_overlap_gradient<ByA>(sum, ByA ? one : other, ByA ? other : one, job.over_a, V(g));
    }
    sum = {block_sum(sum.x.raw), block_sum(sum.y.raw), block_sum(sum.w.raw), block_sum(sum.h.raw),
           block_sum(sum.angle.raw)};
    if (threadIdx.x == 0) write_box(job.out + 5 * owner, sum);
  }
}

}  // namespace

template <class T>
void run(const PairwiseJob<T>& job, void* stream) {
  if (job.pass == Pass::grad_a) {
    launch(overlap_gradient_kernel<true, T>, job.batches * job.n, threads_for(job.m), stream, job);
  } else if (job.pass == Pass::grad_b) {
    launch(overlap_gradient_kernel<false, T>, job.batches * job.m, threads_for(job.n), stream, job);
  } else {
    // Narrow matrices get tall tiles, so that their threads stay busy.
    const int columns = static_cast<int>(std::clamp<Index>(job.m, 1, kThreads));
    const int rows = std::min(+kThreads, 16 * kThreads / columns);
    launch(overlap_kernel<T>, job.batches * pieces(job.n, rows) * pieces(job.m, columns), kThreads, stream, job, rows,
           columns);
  }
}

template void run(const PairwiseJob<float>&, void*);
template void run(const PairwiseJob<double>&, void*);

}  // namespace rotloss::cuda
