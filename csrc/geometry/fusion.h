// Fusion: a box that NMS keeps, the leader, moves to the weighted mean of itself and the members that it removed.
// The back ends differ only in how they add up the votes.
#pragma once

#include "engine/formula.h"

namespace rotloss::ROTLOSS_ISA {

constexpr int kAngleColumn = 4;

// What a member adds to its cluster. The leader counts with a weight of 1 and no pull.
template <class V>
struct Vote {
  V weight;
  Numbers<V, 5> pull;  // the weight times the member's numbers less the leader's
};

// Both boxes are finite, and the leader's score is at least the member's.
template <class V>
ROTLOSS_INLINE Vote<V> vote_of(const Numbers<V, 5>& member, V score, const Numbers<V, 5>& leader, V leader_score) {
  const V weight = only(score > 0, select(score == leader_score, V(1), score / leader_score));

  // The member is spelled with the angle that is nearest to the leader's. An odd quarter turn swaps its sides.
  const V quarters = (tame_angle(member[4]) - tame_angle(leader[4])) * (2 / kPi);
  const V whole = nearest_integer(quarters), rest = quarters - whole;
  const auto swapped = nearest_integer(whole * 0.5) * 2 != whole;
  const V w = abs(select(swapped, member[3], member[2])), h = abs(select(swapped, member[2], member[3]));

  // At 45 degrees two spellings are equally near, and rounding would choose between them. So the pull on the shape
  // fades to nothing over the last sixteenth of a quarter turn.
  const V on_shape = weight * min((0.5 - abs(rest)) * 16, V(1));
  const Numbers<V, 5> pull = {weight * (member[0] - leader[0]), weight * (member[1] - leader[1]),
                              on_shape * (w - abs(leader[2])), on_shape * (h - abs(leader[3])),
                              on_shape * rest * (kPi / 2)};
  const auto finite = (pull[0] * 0 == 0) & (pull[1] * 0 == 0);  // the centres' difference can overflow
  return {only(finite, weight), scaled_where(finite, pull, V(1))};
}

// One number of the fused box, from the leader's and the sums of the members' votes.
template <class T>
ROTLOSS_INLINE T fused_number(int column, T leader, double pull, double weight) {
  const bool is_side = column == 2 || column == 3;
  const T start = is_side ? ::fabs(leader) : leader, moved = static_cast<T>(start + pull * (1 / (1 + weight)));
  return moved * 0 == 0 ? moved : start;  // a sum of numbers near the largest can overflow
}

}  // namespace rotloss::ROTLOSS_ISA
