// Launches the counting and the listing of the non-zero pairs of two sets.
#include "cuda/launch.h"

namespace rotloss::cuda {
namespace {

template <class Formula, class T>
const Kernel<SparseJob> kBounds("sparse.cuh", "bounds_kernel", Tag<Formula>(), Tag<T>());
template <class Formula, class T>
const Kernel<SparseJob, OptionsOf<Formula, T>, Index> kSparse("sparse.cuh", "sparse_kernel", Tag<Formula>(), Tag<T>());

// Threads that keep the largest GPU busy, and the fewest columns for which it pays a thread to prepare its row's box.
constexpr Index kWantedThreads = 1 << 18, kSmallestChunk = 32;

void launch_sparse(const SparseJob& job, Executor executor) {
  dispatch(job, [&](auto tag, auto zero) {
    using Formula = typename decltype(tag)::Type;
    using T = decltype(zero);
    if constexpr (Formula::kZeroApart) {
      if (job.counts) kBounds<Formula, T>.launch(ceil_div(job.batches * job.m, kThreads), kThreads, executor, job);
      const Index chunks = Backend::column_chunks(job.batches, job.n, job.m), threads = job.batches * job.n * chunks;
      kSparse<Formula, T>.launch(ceil_div(threads, kThreads), kThreads, executor, job, unpack<Formula, T>(job.options),
                                 chunks);
    }
  });
}

}  // namespace

Index Backend::column_chunks(Index batches, Index n, Index m) {
  return std::min(ceil_div(kWantedThreads, batches * n), ceil_div(m, kSmallestChunk));
}

void Backend::count_pairs(const SparseJob& job, Executor executor) { launch_sparse(job, executor); }

void Backend::list_pairs(const SparseJob& job, Executor executor) { launch_sparse(job, executor); }

}  // namespace rotloss::cuda
