// The kernel of the sparse functions: one box against a tree of the others.
#pragma once

#include "cpu/box_tree.h"

namespace rotloss::ROTLOSS_ISA {

template <class Formula, class T>
class Search {
  using V = Real<T>;
  using Shape = typename Formula::Shape;
  using Tree = BoxTree<Shape, T>;

 public:
  static cpu::SearchKernel kernel() { return {build, run, Tree::kLayout, kPredWidthOf<Formula>, Formula::kBoolean}; }

 private:
  static void build(const cpu::Tree& memory) {
    Tree tree(memory);
    tree.build();
    tree.build_tips();
  }

  static Index run(const cpu::Search& given) {
    Numbers<V, Shape::kWidth> numbers;
    ROTLOSS_UNROLL
    for (int i = 0; i < Shape::kWidth; ++i) numbers[i] = static_cast<const T*>(given.box)[i];
    // A box with no area, such as padding, can hold a point but overlaps nothing.
    const V least_size = Formula::kBoolean ? 0 : V::kIsFloat32 ? 0x1p-126 : 0x1p-1022;
    typename Tree::Query query(Shape::prepare(numbers), least_size, INFINITY);
    if (!V::any(query.entry.size >= least_size)) return 0;

    T* const best_of_slot = static_cast<T*>(given.best_of_slot);
    T best = 0;
    cpu::Hit* next = given.hits;
    const auto add_hits = [&](const V& values, Index first_slot, unsigned lanes) {
      lanes &= V::lane_bits(values != 0);
      if (best_of_slot) lanes &= V::lane_bits(values >= min(load(best_of_slot + first_slot), V(best)));
      for (; lanes; lanes &= lanes - 1) {
        const Index slot = first_slot + lowest_bit(lanes);
        const T value = field<const T>(values, lowest_bit(lanes));
        *next++ = {slot, value};
        best = value > best ? value : best;
        if (best_of_slot) best_of_slot[slot] = value > best_of_slot[slot] ? value : best_of_slot[slot];
      }
    };
    Tree(*given.tree).search(query, given.box_is_first, evaluate_bundles<Formula, T>, given.job->options, add_hits);
    return next - given.hits;
  }
};

}  // namespace rotloss::ROTLOSS_ISA
