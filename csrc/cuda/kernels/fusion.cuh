// Fusion's sums, after NMS has recorded each box's leader. They are in fixed point, so the order of the atomic
// additions changes no bit: one kernel finds the scale of each cluster's votes, the next adds them, and the last moves
// the leaders.
#pragma once

#include "cuda/kernels/memory.cuh"
#include "geometry/fusion.h"

namespace rotloss::cuda {

// Low enough for the smallest boxes, and high enough that a unit of the sums is a normal number.
constexpr int kLowestExponent = -950;

// How much of a column's number goes into one unit of its sum. `bits` are what one vote may fill.
ROTLOSS_INLINE double unit_of(const ClusterSums& sums, int column, int bits) {
  return ::ldexp(1.0, (column < kAngleColumn ? sums.exponent : 0) - bits);
}

ROTLOSS_INLINE void add_units(unsigned long long& sum, double number, double unit) {
  atomicAdd(&sum, static_cast<unsigned long long>(::llrint(number / unit)));
}

// Calls visit(the sums of its cluster, its vote) for each of this thread's boxes that a leader removed.
template <class T, class Visitor>
ROTLOSS_INLINE void for_each_vote(const NmsJob& job, const Clusters& clusters, Visitor visit) {
  const T *boxes = static_cast<const T*>(job.boxes), *scores = static_cast<const T*>(job.scores);
  for (Index rank = Index{blockIdx.x} * kThreads + threadIdx.x; rank < job.rows; rank += Index{gridDim.x} * kThreads) {
    const int leader = clusters.leaders[rank];
    if (leader == kNoLeader || leader == rank) continue;
    const Index row = job.order[rank], leader_row = job.order[leader];
    visit(clusters.sums[leader], vote_of<Real<T>>(read_box<5>(boxes + 5 * row), scores[row],
                                                  read_box<5>(boxes + 5 * leader_row), scores[leader_row]));
  }
}

template <class T>
__global__ void __launch_bounds__(kThreads) measure_votes_kernel(const NmsJob job, const Clusters clusters) {
  for_each_vote<T>(job, clusters, [](ClusterSums& sums, const Vote<Real<T>>& vote) {
    const T largest = max(max(abs(vote.pull[0]), abs(vote.pull[1])), max(abs(vote.pull[2]), abs(vote.pull[3]))).raw;
    if (largest > 0) atomicMax(&sums.exponent, ::ilogb(static_cast<double>(largest)) + 1);
  });
}

template <class T>
__global__ void __launch_bounds__(kThreads) add_votes_kernel(const NmsJob job, const Clusters clusters, int bits) {
  for_each_vote<T>(job, clusters, [&](ClusterSums& sums, const Vote<Real<T>>& vote) {
    add_units(sums.weight, vote.weight.raw, unit_of(sums, kAngleColumn, bits));
    ROTLOSS_UNROLL
    for (int i = 0; i < 5; ++i) add_units(sums.pull[i], vote.pull[i].raw, unit_of(sums, i, bits));
  });
}

template <class T>
__global__ void __launch_bounds__(kThreads) move_leaders_kernel(const NmsJob job, const Clusters clusters, int bits) {
  for (Index rank = Index{blockIdx.x} * kThreads + threadIdx.x; rank < job.rows; rank += Index{gridDim.x} * kThreads) {
    const int leader = clusters.leaders[rank];
    const Index row = job.order[rank];
    if (job.clusters) job.clusters[row] = leader == kNoLeader ? -1 : clusters.sums[leader].position;
    if (leader != rank) continue;
    const ClusterSums sums = clusters.sums[rank];
    const double weight = static_cast<long long>(sums.weight) * unit_of(sums, kAngleColumn, bits);
    ROTLOSS_UNROLL
    for (int i = 0; i < 5; ++i) {
      const double pull = static_cast<long long>(sums.pull[i]) * unit_of(sums, i, bits);
      static_cast<T*>(job.fused)[5 * Index{sums.position} + i] =
          fused_number(i, static_cast<const T*>(job.boxes)[5 * row + i], pull, weight);
    }
  }
}

}  // namespace rotloss::cuda
