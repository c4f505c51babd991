// Adds up the votes of each cluster. Only casting them needs SIMD, so one scalar build of this serves every set.
#define ROTLOSS_ISA portable
#define ROTLOSS_SCALAR

#include "cpu/fusion.h"

#include <algorithm>
#include <numeric>

#include "cpu/ordering.h"
#include "cpu/runtime.h"
#include "geometry/fusion.h"

namespace rotloss::cpu {
namespace {

using namespace portable;

template <class T>
struct Cluster {
  double pull[5], weight;  // the sums of the votes
  Index row;               // the leader's
  T leader[5], score;
};

// A cluster's score: the mean over the views of each view's best member. The same in plain PyTorch is
// scores_over_views in rotloss/_clusters.py.
template <class Score>
class ViewScores {
 public:
  ViewScores(const NmsJob& job, Index clusters) : job_(job), best_(clusters * job.view_count) {}

  void add(Index row, Index cluster) {
    Score& best = best_[cluster * job_.view_count + job_.views[row]];
    best = std::max(best, static_cast<const Score*>(job_.scores)[row]);
  }

  Score mean(Index cluster) const {
    const Score* best = &best_[cluster * job_.view_count];
    return std::accumulate(best, best + job_.view_count, Score(0)) / static_cast<Score>(job_.view_count);
  }

 private:
  const NmsJob& job_;
  ScratchVector<Score> best_;  // of each cluster in each view
};

// Nothing removed a leader, so its entry of `removers` is free to hold its cluster's number. This turns that number
// into a code below -1, which no row has, and a code back into the number.
constexpr Index cluster_code(Index number) { return -2 - number; }

template <class T, class Score>
class Fusion {
 public:
  Fusion(const NmsJob& job, Index kept_count, Index* removers)
      : job_(job),
        boxes_(static_cast<const T*>(job.boxes)),
        scores_(static_cast<const Score*>(job.scores)),
        has_views_(job.views && job.view_count > 1),
        kept_count_(kept_count),
        removers_(removers),
        clusters_(allocate<Cluster<T>>(kept_count)),
        view_scores_(job, has_views_ ? kept_count : 0) {
    for (Index cluster = 0; cluster < kept_count; ++cluster) {
      const Index row = job.keep[cluster];
      clusters_[cluster] = {{}, 0, row, {}, static_cast<T>(scores_[row])};
      std::memcpy(clusters_[cluster].leader, boxes_ + 5 * row, 5 * sizeof(T));
      removers[row] = cluster_code(cluster);
      if (has_views_) view_scores_.add(row, cluster);
    }
  }

  // Adds the votes in the order of the rows, whatever the number of threads. Each step is a loop of its own, in which
  // the cache's misses overlap.
  void add_votes(Range rows) {
    Index members[VoteBatch<T>::kMost], cluster_of[VoteBatch<T>::kMost], count = 0;
    for (Index row = rows.begin; row < rows.end; ++row) members[count] = row, count += removers_[row] >= 0;
    for (Index i = 0; i < count; ++i) cluster_of[i] = cluster_code(removers_[removers_[members[i]]]);
    VoteBatch<T> votes;
    for (Index i = 0; i < count; ++i) {
      const Cluster<T>& cluster = clusters_[cluster_of[i]];
      std::memcpy(votes.members + 5 * i, boxes_ + 5 * members[i], 5 * sizeof(T));
      std::memcpy(votes.leaders + 5 * i, cluster.leader, 5 * sizeof(T));
      votes.scores[i] = static_cast<T>(scores_[members[i]]), votes.leader_scores[i] = cluster.score;
    }
    kernels(job_.is_double).cast_votes(&votes, count);
    for (Index i = 0; i < count; ++i) {
      Cluster<T>& cluster = clusters_[cluster_of[i]];
      T pull[5];  // a copy, which lets the compiler add several columns at once
      std::memcpy(pull, votes.pulls + 5 * i, sizeof pull);
      for (int column = 0; column < 5; ++column) cluster.pull[column] += pull[column];
      cluster.weight += votes.weights[i];
    }
    for (Index i = 0; i < count && has_views_; ++i) view_scores_.add(members[i], cluster_of[i]);
  }

  void write() const {
    if (!has_views_) {
      for (Index cluster = 0; cluster < kept_count_; ++cluster)
        write(cluster, clusters_[cluster], scores_[clusters_[cluster].row]);
      return;
    }
    const auto order = allocate<Item>(2 * kept_count_);
    for (Index cluster = 0; cluster < kept_count_; ++cluster)
      order[cluster] = {score_key(view_scores_.mean(cluster)), cluster};
    sort(order.get(), order.get() + kept_count_, kept_count_);
    for (Index position = 0; position < kept_count_; ++position) {
      write(position, clusters_[order[position].index], view_scores_.mean(order[position].index));
    }
  }

 private:
  void write(Index position, const Cluster<T>& cluster, Score score) const {
    T* const box = static_cast<T*>(job_.fused) + 5 * position;
    for (int i = 0; i < 5; ++i) box[i] = fused_number(i, cluster.leader[i], cluster.pull[i], cluster.weight);
    static_cast<Score*>(job_.fused_scores)[position] = score;
    job_.keep[position] = cluster.row;
  }

  const NmsJob& job_;
  const T* const boxes_;
  const Score* const scores_;
  const bool has_views_;  // is there more than one?
  const Index kept_count_, *const removers_;
  const ScratchArray<Cluster<T>> clusters_;
  ViewScores<Score> view_scores_;
};

template <class T, class Score>
void fuse(const NmsJob& job, Index kept_count, Index* removers) {
  Fusion<T, Score> fusion(job, kept_count, removers);
  for (Index i = 0; i < ceil_div(job.rows, VoteBatch<T>::kMost); ++i)
    fusion.add_votes(nth_piece(i, job.rows, VoteBatch<T>::kMost));
  fusion.write();
}

template <class T>
void fuse(const NmsJob& job, Index kept_count, Index* removers) {
  job.scores_are_double ? fuse<T, double>(job, kept_count, removers) : fuse<T, float>(job, kept_count, removers);
}

}  // namespace

bool views_are_in_range(const NmsJob& job) {
  return std::all_of(job.views, job.views + job.rows, [&](Index view) { return view >= 0 && view < job.view_count; });
}

void fuse_clusters(const NmsJob& job, Index kept_count, Index* removers) {
  job.is_double ? fuse<double>(job, kept_count, removers) : fuse<float>(job, kept_count, removers);
}

}  // namespace rotloss::cpu
