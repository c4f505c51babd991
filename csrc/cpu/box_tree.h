// A tree of bounding volumes over boxes, which finds those that another box may meet. A search descends into the
// children whose ranges of position and of size hold what the query asks for. Boxes can be removed,
// and a branch without any is no longer searched.
#pragma once

#include "cpu/bundles.h"
#include "geometry/bounds.h"

namespace rotloss::ROTLOSS_ISA {

using cpu::kFanOut;

// A view of the memory that a cpu::Tree points to. Several threads may search one tree that none of them changes.
template <class Shape, class T>
class BoxTree {
  using V = Real<T>;
  using Prepared = PreparedOf<Shape, V>;
  static constexpr int W = Shape::kWidth, L = V::kLanes, kAxes = Shape::kSideColumn;

 public:
  // What a search needs to know of boxes. Their size is the root of the footprint's area.
  struct Entry {
    Prepared box;
    V reach_x, reach_y, size;

    Entry() = default;
    ROTLOSS_INLINE Entry(const Prepared& prepared) : box(prepared), size(sqrt(abs(box.w)) * sqrt(abs(box.h))) {
      const auto around = bounds_of(box);
      reach_x = around.reach_x, reach_y = around.reach_y;
    }
    ROTLOSS_INLINE Bounds<V> bounds() const { return {box.x, box.y, reach_x, reach_y}; }

    // Fills the first kAxes numbers of each with the extent along x, y and, for a cuboid, z.
    ROTLOSS_INLINE void extent(V* low, V* high) const {
      low[0] = box.x - reach_x, high[0] = box.x + reach_x;
      low[1] = box.y - reach_y, high[1] = box.y + reach_y;
      if constexpr (kAxes == 3) low[2] = box.z - abs(box.height) * 0.50001, high[2] = box.z + abs(box.height) * 0.50001;
    }
  };

 private:
  struct alignas(64) Leaf {
    Entry entries[kFanOut / L];
  };

  // For each child, the range of some quantities over its boxes.
  template <int Count>
  struct alignas(64) Ranges {
    static constexpr int kCount = Count;
    T low[Count][kFanOut], high[Count][kFanOut];
  };
  struct Node : Ranges<kAxes + 1> {};  // the extent, then the size
  struct Tips : Ranges<4> {};          // x and y of one end of a box's long axis, then of the other end

 public:
  static constexpr cpu::TreeLayout kLayout = {W, kAxes, sizeof(Leaf), sizeof(Node), sizeof(Tips)};

  // One box, repeated in all lanes, and the sizes of the boxes that it looks for.
  struct Query {
    Entry entry;
    V low[kAxes + 1], high[kAxes + 1];
    // A long, slanted box fills little of its upright bounds, which in a marina or a lorry park hold many others. It
    // also passes over the children whose boxes have both tips on one side of the strip that it lies in.
    bool slanted;
    V across_x, across_y, thickness;

    ROTLOSS_INLINE Query(const Entry& one, V least_size, V largest_size) : entry(one) {
      entry.extent(low, high);
      low[kAxes] = least_size, high[kAxes] = largest_size;
      slanted = V::any(entry.reach_x * entry.reach_y > entry.size * entry.size * 2);
      if (!slanted) return;
      const auto axis = length_axis(entry.box);
      across_x = -axis.sin, across_y = axis.cos, thickness = half_thickness(entry.box);
    }
  };

  explicit BoxTree(const cpu::Tree& tree) : tree_(tree), leaves_(static_cast<Leaf*>(tree.leaves)) {
    Index count = tree.count, total = 0;
    do {
      level_begin_[levels_++] = total;
      total += count = (count + kFanOut - 1) / kFanOut;
    } while (count > 1);
    level_begin_[levels_] = total;
  }

  ROTLOSS_OUTLINE void build() {
    for (int level = 0; level < levels_; ++level) {
      for (Index i = 0; i < level_begin_[level + 1] - level_begin_[level]; ++i) {
        tree_.live[level_begin_[level] + i] = static_cast<std::uint16_t>((1u << child_count(level, i)) - 1);
      }
    }
    fill<Node>([&](Index i, Node& node) { build_leaf(i, node); });
  }

  // Adds the ranges of the boxes' tips, which only a slanted query needs. Few scenes have one.
  ROTLOSS_OUTLINE void build_tips() {
    if (levels_ == 1) return;
    fill<Tips>([&](Index i, Tips& tips) {
      for (int k = 0; k < kFanOut; k += L) {
        const Prepared& box = leaves_[i].entries[k / L].box;
        const auto along = length_axis(box);
        const V half = max(abs(box.w), abs(box.h)) * 0.5, x = along.cos * half, y = along.sin * half;
        const V coordinates[4] = {box.x + x, box.y + y, box.x - x, box.y - y}, radius = half_thickness(box);
        for (int d = 0; d < 4; ++d)
          store(&tips.low[d][k], coordinates[d] - radius), store(&tips.high[d][k], coordinates[d] + radius);
      }
    });
  }

  // The box in a slot, repeated in all lanes.
  ROTLOSS_INLINE Entry entry(std::size_t slot) const {
    return repeat_lane<T>(leaves_[slot / kFanOut].entries[slot % kFanOut / L], slot % L);
  }

  ROTLOSS_INLINE bool holds(std::size_t slot) const { return tree_.live[slot / kFanOut] >> slot % kFanOut & 1; }

  // Takes out the box in `slot + i` for each bit i of `lanes`. They lie in one leaf.
  ROTLOSS_INLINE void remove(std::size_t slot, unsigned lanes) {
    for (int level = 0; level < levels_; ++level, lanes = 1) {
      const unsigned children = lanes << slot % kFanOut;
      slot /= kFanOut;
      if ((tree_.live[level_begin_[level] + slot] &= ~children) != 0) return;
    }
  }

  // Evaluates a formula wherever the query may meet a box, as its first operand or its second. Calls use(values, slot,
  // lanes) for each such register: lane i is the box in `slot + i`, and counts if bit i of `lanes` is set.
  template <class Use>
  ROTLOSS_INLINE void search(const Query& query, bool query_is_first, EvaluateBundles<Shape, T> evaluate,
                             const double* options, Use use) const {
    Candidates candidates;
    const auto flush = [&] {
      Bundle<Shape, T> bundles[Candidates::kMost];
      V values[Candidates::kMost];
      for (int k = 0; k < candidates.count; ++k) {
        const Prepared* others = &leaves_[candidates.slots[k] / kFanOut].entries[candidates.slots[k] % kFanOut / L].box;
        bundles[k] = {query_is_first ? &query.entry.box : others, query_is_first ? others : &query.entry.box,
                      &field<T>(values[k], 0)};
      }
      evaluate(bundles, candidates.count, options);
      for (int k = 0; k < candidates.count; ++k) use(values[k], candidates.slots[k], candidates.lanes[k]);
      candidates.count = 0;
    };
    levels_ == 1 ? visit_leaf(0, query, candidates) : visit(levels_ - 1, 0, query, candidates, flush);
    if (candidates.count) flush();
  }

  // Fetches what a search from this slot will read first, if the tree is too large for the cache.
  ROTLOSS_INLINE void prefetch_around(Index slot) const {
    if (levels_ < 4 || !holds(slot)) return;
    const Index leaf = slot / kFanOut;
    prefetch(tree_.rows[slot]);
    prefetch(node<Node>(1, leaf / kFanOut));
    for (Index i = leaf ? leaf - 1 : 0; i <= leaf + 1 && i < level_begin_[1]; ++i) prefetch(leaves_[i]);
  }

 private:
  // Registers that wait to be evaluated.
  struct Candidates {
    static constexpr int kMost = 24 + kFanOut / L;
    int count = 0;
    std::size_t slots[kMost];
    unsigned lanes[kMost];
  };

  // The unit vector along the box's longer side, pointing to the right.
  static ROTLOSS_INLINE Direction<V> length_axis(const Prepared& box) {
    const auto wide = abs(box.w) >= abs(box.h);
    const V x = select(wide, box.axis.cos, -box.axis.sin), y = select(wide, box.axis.sin, box.axis.cos);
    return {abs(x), flip(y, x)};
  }

  // Half the box's shorter side, and room for the rounding of its position.
  static ROTLOSS_INLINE V half_thickness(const Prepared& box) {
    const V slack = V::kIsFloat32 ? V(1e-6) : V(1e-14);
    return fma(abs(box.x) + abs(box.y) + abs(box.w) + abs(box.h), slack, min(abs(box.w), abs(box.h)) * 0.5);
  }

  // A bit for each child, from k on, that lies wholly to one side of a slanted query.
  static ROTLOSS_INLINE unsigned children_beside(const Tips& tips, int k, const Query& query) {
    const Prepared& box = query.entry.box;
    unsigned before = ~0u, after = ~0u;
    for (int d = 0; d < 4; d += 2) {
      const V x1 = (load(&tips.low[d][k]) - box.x) * query.across_x;
      const V x2 = (load(&tips.high[d][k]) - box.x) * query.across_x;
      const V y1 = (load(&tips.low[d + 1][k]) - box.y) * query.across_y;
      const V y2 = (load(&tips.high[d + 1][k]) - box.y) * query.across_y;
      const auto finite = (x1 + x2 + y1 + y2) * 0 == 0;
      before &= V::lane_bits(finite & (max(x1, x2) + y2 < -query.thickness));
      after &= V::lane_bits(finite & (min(x1, x2) + y1 > query.thickness));
    }
    return before | after;
  }

  template <class NodeType>
  ROTLOSS_INLINE NodeType& node(int level, Index i) const {
    return static_cast<NodeType*>(
        std::is_same_v<NodeType, Node> ? tree_.nodes : tree_.tips)[level_begin_[level] - level_begin_[1] + i];
  }

  ROTLOSS_INLINE Index child_count(int level, Index i) const {
    return smaller((level ? level_begin_[level] - level_begin_[level - 1] : tree_.count) - i * kFanOut, kFanOut);
  }

  void build_leaf(Index i, Node& node) {
    T numbers[W * kFanOut] = {};
    const T* const boxes = static_cast<const T*>(tree_.boxes);
    for (Index k = 0, count = child_count(0, i); k < count; ++k) {
      const T* const box = boxes + tree_.width * tree_.rows[i * kFanOut + k];
      tree_.width == W ? memcpy(numbers + W * k, box, W * sizeof(T)) : memcpy(numbers + W * k, box, kAxes * sizeof(T));
    }
    for (int k = 0; k < kFanOut; k += L) {
      Entry entry = Shape::prepare(load_boxes<W>(numbers + W * k, L));
      leaves_[i].entries[k / L] = entry;
      V low[kAxes + 1], high[kAxes + 1];
      entry.extent(low, high);
      low[kAxes] = high[kAxes] = entry.size;
      ROTLOSS_UNROLL
      for (int d = 0; d <= kAxes; ++d) store(&node.low[d][k], low[d]), store(&node.high[d][k], high[d]);
    }
  }

  // Fills every level from the ranges that `of_leaf` gives for each leaf's boxes.
  template <class NodeType, class OfLeaf>
  void fill(OfLeaf of_leaf) {
    for (Index i = 0; i < level_begin_[1]; ++i) {
      NodeType boxes;
      of_leaf(i, boxes);
      if (levels_ > 1) write_ranges(0, i, boxes);
    }
    for (int level = 1; level + 1 < levels_; ++level) {
      for (Index i = 0; i < level_begin_[level + 1] - level_begin_[level]; ++i)
        write_ranges(level, i, node<NodeType>(level, i));
    }
  }

  // Writes the ranges over the children of (level, i) into its parent. Unused children become copies of the first.
  template <class NodeType>
  void write_ranges(int level, Index i, NodeType& children) {
    auto& parent = node<NodeType>(level + 1, i / kFanOut);
    if (i % kFanOut == 0) parent = {};
    const Index count = child_count(level, i);
    for (int d = 0; d < NodeType::kCount; ++d) {
      T *const lows = children.low[d], *const highs = children.high[d];
      for (Index k = count; k < kFanOut; ++k) lows[k] = lows[0], highs[k] = highs[0];
      V low = load(lows), high = load(highs);
      for (int k = L; k < kFanOut; k += L) low = min(low, load(lows + k)), high = max(high, load(highs + k));
      parent.low[d][i % kFanOut] = fold_lanes(low, [](V a, V b) { return min(a, b); });
      parent.high[d][i % kFanOut] = fold_lanes(high, [](V a, V b) { return max(a, b); });
    }
  }

  ROTLOSS_INLINE void visit_leaf(Index i, const Query& query, Candidates& candidates) const {
    int count = candidates.count;
    ROTLOSS_UNROLL
    for (int k = 0; k < kFanOut; k += L) {
      const Entry& entry = leaves_[i].entries[k / L];
      auto near = may_meet(query.entry.bounds(), entry.bounds()) & (entry.size >= query.low[kAxes]) &
                  (entry.size <= query.high[kAxes]);
      if constexpr (kAxes == 3) {
        V low[3], high[3];
        entry.extent(low, high);
        near = near & (low[2] <= query.high[2]) & (high[2] >= query.low[2]);
      }
      candidates.slots[count] = i * kFanOut + k;
      count += (candidates.lanes[count] = V::lane_bits(near) & tree_.live[i] >> k) != 0;
    }
    candidates.count = count;
  }

  template <class Flush>
  ROTLOSS_OUTLINE void visit(int level, Index i, const Query& query, Candidates& candidates, const Flush& flush) const {
    unsigned children = 0;
    const Node& ranges = node<Node>(level, i);
    ROTLOSS_UNROLL
    for (int k = 0; k < kFanOut; k += L) {
      auto near = (load(&ranges.low[0][k]) <= query.high[0]) & (load(&ranges.high[0][k]) >= query.low[0]);
      ROTLOSS_UNROLL
      for (int d = 1; d <= kAxes; ++d) {
        near = near & (load(&ranges.low[d][k]) <= query.high[d]) & (load(&ranges.high[d][k]) >= query.low[d]);
      }
      children |= V::lane_bits(near) << k;
    }
    if (query.slanted) {
      for (int k = 0; k < kFanOut; k += L) children &= ~(children_beside(node<Tips>(level, i), k, query) << k);
    }
    for (children &= tree_.live[level_begin_[level] + i]; children; children &= children - 1) {
      const Index child = i * kFanOut + lowest_bit(children);
      level == 1 ? visit_leaf(child, query, candidates) : visit(level - 1, child, query, candidates, flush);
      if (candidates.count + kFanOut / L > Candidates::kMost) flush();
    }
  }

  const cpu::Tree tree_;
  Leaf* const leaves_;
  int levels_ = 0;
  Index level_begin_[cpu::kMaxDepth + 1];  // where each level begins in `live`; level 0 is the leaves
};

}  // namespace rotloss::ROTLOSS_ISA
