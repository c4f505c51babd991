// Cuts jobs into pieces for the kernels. The cuts depend on the job alone, never on the number of threads.
#include "cpu/backend.h"

#include <numeric>

#include "cpu/runtime.h"

namespace rotloss::cpu {

template <class T>
void run(const LossJob<T>& job, int threads) {
  const auto kernel = kernels<T>().loss;
  const Index size = job.loss == LossId::jiou_sampled ? 32 : 512, count = pieces(job.rows, size);
  std::vector<double> sums(count);
  parallel_for(count, 2, threads, [&](Index i) { sums[i] = kernel(job, piece(i, job.rows, size)); });
  if (job.reduce) *job.value = static_cast<T>(std::accumulate(sums.begin(), sums.end(), 0.0) * job.scale);
}

template <class T>
void run(const PolarJob<T>& job, int threads) {
  const auto kernel = kernels<T>().polar;
  const Index size = pieces(16384, job.samples + 64);
  parallel_for(pieces(job.rows, size), 2, threads, [&](Index i) { kernel(job, piece(i, job.rows, size)); });
}

template <class T>
void run(const PairwiseJob<T>& job, int threads) {
  const Kernels<T> kernel = kernels<T>();
  if (job.batches * job.n * job.m < 16384) threads = 1;
  if (job.pass != Pass::forward) {
    const Index owners = job.pass == Pass::grad_a ? job.n : job.m;
    const Index size = std::clamp<Index>(pieces(owners, 2 * threads), 1, kTileSingles), count = pieces(owners, size);
    // These cuts do follow the threads, which is harmless: an owner's sum does not depend on its neighbours.
    parallel_for(job.batches * count, 1, threads,
                 [&](Index i) { kernel.overlap_gradient(job, i / count, piece(i % count, owners, size)); });
    return;
  }
  // Rows of the output are the cheaper way to write it, unless they are too short to fill the lanes.
  const bool lanes_over_b = job.m >= 12 || job.m >= job.n;
  const Index a_size = lanes_over_b ? kTileSingles : kTileLanes, b_size = lanes_over_b ? kTileLanes : kTileSingles;
  const Index columns = pieces(job.m, b_size), tiles = pieces(job.n, a_size) * columns;
  parallel_for(job.batches * tiles, 1, threads, [&](Index i) {
    const Index tile = i % tiles;
    kernel.overlap(job, i / tiles, piece(tile / columns, job.n, a_size), piece(tile % columns, job.m, b_size),
                   lanes_over_b);
  });
}

template <class T>
void scale_rows(T* boxes, const T* factors, Index rows, int threads) {
  const auto kernel = kernels<T>().scale_rows;
  parallel_for(pieces(rows, 512), 8, threads, [&](Index i) { kernel(boxes, factors, piece(i, rows, 512)); });
}

template void scale_rows(float*, const float*, Index, int);
template void scale_rows(double*, const double*, Index, int);
template void run(const LossJob<float>&, int);
template void run(const LossJob<double>&, int);
template void run(const PolarJob<float>&, int);
template void run(const PolarJob<double>&, int);
template void run(const PairwiseJob<float>&, int);
template void run(const PairwiseJob<double>&, int);

}  // namespace rotloss::cpu
