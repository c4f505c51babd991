// Greedy NMS in rounds of kNmsBlock boxes, so that the workspace has a fixed size. A round marks who would remove whom
// among its own boxes, settles them in order, and then lets the survivors remove later boxes.
#include "cuda/launch.cuh"
#include "geometry/prepared.h"

namespace rotloss::cuda {
namespace {

constexpr int kWords = kNmsBlock / kWarp;
static_assert(kWords == kWarp, "settle_kernel gives one word to each thread of a warp");

template <class T>
struct Candidate {
  Prepared<Real<T>> box;
  Index label;
};

template <class T>
ROTLOSS_INLINE Candidate<T> candidate(const NmsJob<T>& job, Index row) {
  return {prepare(read_box(job.boxes + 5 * row)), job.labels ? job.labels[row] : 0};
}

template <class T>
ROTLOSS_INLINE bool removes(const Candidate<T>& kept, const Candidate<T>& other, T threshold) {
  return kept.label == other.label && may_meet(kept.box, other.box) &&
         suppresses(kept.box, other.box, Real<T>(threshold));
}

// Block i writes row i of the marks: bit j says that box first + i would remove the later box first + j.
template <class T>
__global__ void __launch_bounds__(kThreads)
    mark_kernel(const NmsJob<T> job, Index first, int count, const bool* alive, std::uint32_t* marks) {
  const int i = blockIdx.x;
  const auto kept = candidate(job, first + i);
  for (int j = threadIdx.x; j < kNmsBlock; j += kThreads) {
    const bool hit = j > i && j < count && alive[first + i] && alive[first + j] &&
                     removes(kept, candidate(job, first + j), job.threshold);
    const std::uint32_t word = __ballot_sync(kWholeWarp, hit);
    if (j % kWarp == 0) marks[i * kWords + j / kWarp] = word;
  }
}

// One warp walks the marks in order. Thread w holds word w of the removed set.
__global__ void settle_kernel(const std::uint32_t* marks, int count, bool* alive) {
  const int me = threadIdx.x;
  std::uint32_t removed = 0;
#pragma unroll 8
  for (int i = 0; i < count; ++i) {
    const std::uint32_t row = marks[i * kWords + me];
    if (!(__shfl_sync(kWholeWarp, removed, i / kWarp) >> (i % kWarp) & 1)) removed |= row;
  }
  for (int bit = 0; bit < kWarp; ++bit) {
    if (removed >> bit & 1) alive[me * kWarp + bit] = false;
  }
}

// A thread to each box after the full round that starts at `first`.
template <class T>
__global__ void __launch_bounds__(kThreads) sweep_kernel(const NmsJob<T> job, Index first, bool* alive) {
  __shared__ Candidate<T> survivors[kThreads];
  __shared__ int count;
  for (Index base = first + kNmsBlock + Index{blockIdx.x} * kThreads; base < job.rows;
       base += Index{gridDim.x} * kThreads) {
    const Index row = base + threadIdx.x;
    bool stays = row < job.rows && alive[row];
    const auto mine = candidate(job, row < job.rows ? row : first);
    for (Index source = first + threadIdx.x; source < first + kNmsBlock; source += kThreads) {
      if (threadIdx.x == 0) count = 0;
      __syncthreads();
      if (alive[source]) survivors[atomicAdd(&count, 1)] = candidate(job, source);  // in any order
      __syncthreads();
      for (int k = 0; k < count && stays; ++k) stays = !removes(survivors[k], mine, job.threshold);
      __syncthreads();
    }
    if (row < job.rows) alive[row] = stays;
  }
}

}  // namespace

template <class T>
void run(const NmsJob<T>& job, bool* alive, std::uint32_t* workspace, void* stream) {
  for (Index first = 0; first < job.rows; first += kNmsBlock) {
    const auto count = static_cast<int>(std::min<Index>(kNmsBlock, job.rows - first));
    launch(mark_kernel<T>, count, kThreads, stream, job, first, count, alive, workspace);
    launch(settle_kernel, 1, kWarp, stream, workspace, count, alive + first);
    launch(sweep_kernel<T>, pieces(job.rows - first - count, kThreads), kThreads, stream, job, first, alive);
  }
}

template void run(const NmsJob<float>&, bool*, std::uint32_t*, void*);
template void run(const NmsJob<double>&, bool*, std::uint32_t*, void*);

}  // namespace rotloss::cuda
