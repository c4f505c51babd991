// Greedy NMS over a tree of boxes. Each kept box looks for those that it may overlap and whose sizes are near enough to
// its own to reach the threshold. A box leaves the tree once it is kept or removed.
#pragma once

#include "cpu/box_tree.h"

namespace rotloss::ROTLOSS_ISA {

template <class Formula, class T>
struct Suppression {
  using V = Real<T>;
  using Tree = BoxTree<typename Formula::Shape, T>;

  // Score order jumps about the scene, so a large tree misses the cache at each kept box unless it is fetched ahead.
  static constexpr int kLookAhead = 8;

  static cpu::NmsKernel kernel() { return {run, Tree::kLayout}; }

  // Sets to[i] for each bit i of `lanes`, with no branch to guess.
  static ROTLOSS_INLINE void fill_lanes(Index* to, Index lanes, Index value) {
    for (int i = 0; i < V::kLanes; ++i) to[i] ^= (to[i] ^ value) & -Index{(lanes & kBits[i]) == kBits[i]};
  }
  static constexpr Index kBits[] = {1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192, 16384, 32768};

  static void run(const cpu::NmsGroup& group) {
    const V threshold = group.job->threshold;
    // IoU is at most the smaller area over the larger one.
    const V least_ratio = sqrt(threshold) * 0.999, largest_ratio = 1 / least_ratio;
    const Index *const rows = group.tree.rows, count = group.tree.count;
    Tree tree(group.tree);
    tree.build();
    bool has_tips = false;
    Index evaluations = 0;
    for (Index rank = 0; rank < count; ++rank) {
      if (rank + kLookAhead < count) tree.prefetch_around(group.slots[rank + kLookAhead]);
      const Index slot = group.slots[rank];
      if (!tree.holds(slot)) continue;
      const Index row = rows[slot];
      group.is_kept[row] = 1;
      tree.remove(slot, 1);
      auto kept_box = tree.entry(slot);
      if (!V::any(kept_box.size > 0)) continue;
      typename Tree::Query query(kept_box, kept_box.size * least_ratio, kept_box.size * largest_ratio);
      if (query.slanted && !has_tips) tree.build_tips(), has_tips = true;
      const auto remove_overlaps = [&](V overlaps, Index first_slot, unsigned lanes) {
        ++evaluations;
        lanes &= V::lane_bits(suppresses(overlaps, threshold));
        if (!lanes) return;
        tree.remove(first_slot, lanes);
        if (group.removers) fill_lanes(group.removers + first_slot, lanes, row);
      };
      tree.search(query, true, evaluate_bundles<Formula, T>, group.job->options, remove_overlaps);
      if (++evaluations > 4096) {
        if (must_stop(*group.watch)) return;
        evaluations = 0;
      }
    }
  }
};

}  // namespace rotloss::ROTLOSS_ISA
