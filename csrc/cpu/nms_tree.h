// Greedy NMS over a tree of bounding volumes. Each kept box descends into the children that it may overlap and whose
// sizes are near enough to its own to reach the threshold. Settled boxes, and emptied branches, leave the tree.
#pragma once

#include "cpu/memory.h"

namespace rotloss::ROTLOSS_ISA {

using cpu::kFanOut;

template <class T>
class NmsTree {
  using V = Real<T>;

 public:
  explicit NmsTree(const cpu::NmsGroup<T>& group) : group_(group), threshold_(group.job->threshold) {
    Index count = group.count, total = 0;
    do {
      start_[levels_++] = total;
      const Index parents = (count + kFanOut - 1) / kFanOut;
      for (Index i = 0; i < parents; ++i) {
        const Index children = count - i * kFanOut < kFanOut ? count - i * kFanOut : kFanOut;
        group.live[total + i] = static_cast<std::uint16_t>((1u << children) - 1);
      }
      total += count = parents;
    } while (count > 1);
    start_[levels_] = total;
    for (Index i = 0; i < start_[1]; ++i) build_leaf(i);
    for (int level = 1; level + 1 < levels_; ++level) {
      for (Index i = 0; i < start_[level + 1] - start_[level]; ++i) bound(level, i, node(level, i));
    }
  }

  void sweep() {
    // IoU is at most the smaller area over the larger one. `size` is the root of the area.
    const T ratio = static_cast<T>(::sqrt(threshold_) * 0.999);
    for (Index rank = 0; rank < group_.count; ++rank) {
      if (rank + kLookAhead < group_.count) prefetch_slot(group_.slots[rank + kLookAhead]);
      const Index slot = group_.slots[rank], leaf = slot / kFanOut;
      const int child = slot % kFanOut;
      if (!(group_.live[leaf] >> child & 1)) continue;
      group_.kept[group_.rows[slot]] = 1;
      remove(leaf, 1u << child);
      const T size = group_.leaves[leaf].size[child];
      if (!(size > 0)) continue;
      const auto kept = repeat_prepared(group_.leaves[leaf].prepared, child);
      visit(levels_ - 1, 0,
            {kept,
             {kept.x - kept.reach_x, kept.y - kept.reach_y, size * ratio},
             {kept.x + kept.reach_x, kept.y + kept.reach_y, size / ratio}});
    }
  }

 private:
  struct Query {
    Prepared<V> box;
    V low[3], high[3];
  };

  cpu::NmsNode<T>& node(int level, Index i) const { return group_.nodes[start_[level] - start_[1] + i]; }

  // Score order jumps about the scene, so a large tree misses the cache at each kept box unless it is fetched ahead.
  static constexpr int kLookAhead = 8;

  ROTLOSS_INLINE void prefetch_slot(Index slot) const {
    const Index leaf = slot / kFanOut;
    if (levels_ < 4 || !(group_.live[leaf] >> slot % kFanOut & 1)) return;
    prefetch(group_.rows[slot]);
    prefetch(node(1, leaf / kFanOut));
    for (Index i = leaf ? leaf - 1 : 0; i <= leaf + 1 && i < start_[1]; ++i) prefetch(group_.leaves[i]);
  }

  void build_leaf(Index i) {
    T boxes[5 * kFanOut] = {};
    for (Index k = 0; k < kFanOut && i * kFanOut + k < group_.count; ++k) {
      memcpy(boxes + 5 * k, group_.job->boxes + 5 * group_.rows[i * kFanOut + k], 5 * sizeof(T));
    }
    cpu::NmsNode<T> bounds;
    for (int k = 0; k < kFanOut; k += V::kLanes) {
      const auto p = prepare(load_boxes(boxes + 5 * k, V::kLanes));
      const V size = sqrt(abs(p.w)) * sqrt(abs(p.h));
      store_prepared(group_.leaves[i].prepared, k, p);
      store(&group_.leaves[i].size[k], size);
      const V centre[3] = {p.x, p.y, size}, reach[3] = {p.reach_x, p.reach_y, 0};
      for (int d = 0; d < 3; ++d) {
        store(&bounds.low[d][k], centre[d] - reach[d]);
        store(&bounds.high[d][k], centre[d] + reach[d]);
      }
    }
    if (levels_ > 1) bound(0, i, bounds);
  }

  // Writes the bounds of all children of (level, i) into its parent.
  void bound(int level, Index i, const cpu::NmsNode<T>& children) {
    auto& parent = node(level + 1, i / kFanOut);
    if (i % kFanOut == 0) parent = {};
    const unsigned live = group_.live[start_[level] + i];
    for (int d = 0; d < 3; ++d) {
      T low = children.low[d][0], high = children.high[d][0];
      for (int k = 1; live >> k; ++k) {
        low = children.low[d][k] < low ? children.low[d][k] : low;
        high = children.high[d][k] > high ? children.high[d][k] : high;
      }
      parent.low[d][i % kFanOut] = low;
      parent.high[d][i % kFanOut] = high;
    }
  }

  void remove(Index i, unsigned children) {
    for (int level = 0; level < levels_; ++level) {
      if ((group_.live[start_[level] + i] &= ~children) != 0) return;
      children = 1u << (i % kFanOut);
      i /= kFanOut;
    }
  }

  void visit(int level, Index i, const Query& query) {
    const unsigned live = group_.live[start_[level] + i];
    unsigned hits = 0;
    if (level == 0) {
      for (int k = 0; k < kFanOut; k += V::kLanes) {
        const auto others = load_prepared(group_.leaves[i].prepared, k);
        const unsigned near = V::lanes(may_meet(query.box, others)) & live >> k;
        if (near) hits |= (V::lanes(suppresses(query.box, others, V(threshold_))) & near) << k;
      }
      if (hits) remove(i, hits);
      return;
    }
    const auto& bounds = node(level, i);
    for (int k = 0; k < kFanOut; k += V::kLanes) {
      unsigned near = ~0u;
      ROTLOSS_UNROLL
      for (int d = 0; d < 3; ++d) {
        near &= V::lanes((load(&bounds.low[d][k]) <= query.high[d]) & (load(&bounds.high[d][k]) >= query.low[d]));
      }
      hits |= near << k;
    }
    for (hits &= live; hits; hits &= hits - 1) visit(level - 1, i * kFanOut + lowest_bit(hits), query);
  }

  static int lowest_bit(unsigned bits) {
#ifdef __GNUC__
    return __builtin_ctz(bits);
#else
    return bits & 1 ? 0 : 1 + lowest_bit(bits >> 1);
#endif
  }

  const cpu::NmsGroup<T> group_;
  const T threshold_;
  int levels_ = 0;
  Index start_[cpu::kMaxDepth + 1];  // where each level begins in `live`; level 0 is the leaves
};

template <class T>
void nms_group(const cpu::NmsGroup<T>& group) {
  NmsTree<T>(group).sweep();
}

}  // namespace rotloss::ROTLOSS_ISA
