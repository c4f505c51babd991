// What the launchers, which the host's compiler builds, hand to the kernels, which NVRTC builds.
#pragma once

#include "engine/registry.h"
#include "geometry/bounds.h"

#ifdef __CUDACC__
#define ROTLOSS_HOST_AND_DEVICE __host__ __device__ inline
#else
#define ROTLOSS_HOST_AND_DEVICE inline
#endif

namespace rotloss::cuda {

using namespace ROTLOSS_ISA;

constexpr int kWarp = 32, kThreads = 256;

ROTLOSS_HOST_AND_DEVICE Index ceil_div(Index count, Index size) { return (count + size - 1) / size; }

// How threads share a matrix of pairs whose own boxes run along dimension 2. kernels/pairs.cuh explains the words.
struct PairsPlan {
  View own, others;
  bool own_is_pred;
  int strip_width, groups;  // a block has strip_width * groups threads, rounded up to whole warps
  Index strips, chunks;     // in one batch
  Index chunk_size;
  Index tasks;       // batches * chunks * strips
  Index value_step;  // in the result, from one of a thread's pairs to its next
  void* gradient;    // (batches, chunks, own boxes, width)
};

// NMS and fusion. kernels/nms.cuh explains the words.

using Word = unsigned;  // a bit for each of 32 boxes

constexpr int kRoundSize = 4096, kWordsInARound = kRoundSize / kWarp;
constexpr int kSummaryWords = kWordsInARound / kWarp;  // these have a bit for each word of a round
constexpr int kSettleThreads = 1024;
constexpr int kSweepWords = 4;  // a thread of the sweep compares one box with this many words of kept boxes

constexpr int kNoLeader = -1, kLeaderUnknown = 0x7FFFFFFF;

// The sums of a cluster's votes, in fixed point. See kernels/fusion.cuh.
struct ClusterSums {
  unsigned long long weight, pull[5];  // in two's complement
  int exponent;                        // the pulls on centre and sides are below 2 to this power
  int position;                        // of the leader in `keep`
};

// By rank. Both are null for plain NMS.
struct Clusters {
  int* leaders;       // the leader's rank: a box's own if it is kept, and kNoLeader if it is not valid
  ClusterSums* sums;  // only those of the leaders are used
};

struct KeptCounts {
  Index in_round, so_far;
};

// What the kernels of one NMS share. The arrays lie in the job's workspace.
template <class Formula, class T>
struct NmsState {
  OptionsOf<Formula, T> options;
  T threshold;
  Index rows;
  // By rank.
  Bounds<Real<T>>* bounds;
  PreparedOf<typename Formula::Shape, Real<T>>* boxes;
  Index* labels;  // null for one class
  Word* alive;    // a bit for each valid box that no earlier round has removed
  // By seat. Bit i of marks[w * seats + j] says that the box in seat 32 w + i marks the one in seat j. Nearly all such
  // words are 0, and are never written. The kSummaryWords words at mark_summaries[kSummaryWords * j] have bit w set
  // for each one that was.
  int seats;
  Word *marks, *mark_summaries;
  // The boxes that this round has kept, best first.
  Bounds<Real<T>>* kept_bounds;
  int* kept_seats;
  KeptCounts* kept_counts;
  Clusters clusters;
};

}  // namespace rotloss::cuda
