// What NMS and the sparse functions do to boxes before a tree is built on them: sorting, and room for the tree.
#pragma once

#include <cstring>
#include <vector>

#include "cpu/kernels.h"
#include "cpu/scratch.h"

namespace rotloss::cpu {

using Key = std::uint64_t;

struct Item {
  Key key;
  Index index;
};

inline Key bits_of(double x) {
  Key bits;
  std::memcpy(&bits, &x, sizeof bits);
  return bits;
}

inline double score_of(const NmsJob& job, Index row) {
  return job.scores_are_double ? static_cast<const double*>(job.scores)[row]
                               : static_cast<const float*>(job.scores)[row];
}

// Ascending keys are descending scores.
inline Key score_key(double score) {
  const Key bits = bits_of(score + 0.0), sign = Key{1} << 63;  // adding 0 turns -0 into 0
  return bits & sign ? bits : sign - bits;
}

// Stable, by key. `spare` is room for as many items.
void sort(Item* items, Item* spare, Index count);

template <class T>
bool is_finite(const T* box, int width) {
  T poison = box[0] * 0 + box[1] * 0;
  for (int i = 2; i < width; ++i) poison += box[i] * 0;
  return poison == 0;
}

// Rows of `width` numbers: a centre with `axes` coordinates and then, unless they are points, as many sides.
template <class T>
struct Boxes {
  const T* numbers;
  int width, axes;

  const T* operator[](Index row) const { return numbers + width * row; }
};

// A side of middling length: about the geometric mean of those in one column of the rows, leaving out zeros.
template <class T>
double typical_side(Boxes<T> boxes, int column, const Index* rows, Index count);

// Sorts the finite `rows` so that neighbours lie close together; each item's index is then a position in `rows`. Points
// are told apart down to about `point_spacing`. The order affects speed, never a result.
template <class T>
void sort_spatially(Boxes<T> boxes, const Index* rows, Index count, Item* items, Item* spare, double point_spacing = 1);

// Room for several trees.
class Forest {
 public:
  Forest(const TreeLayout& layout, const std::vector<Index>& box_counts);

  // Tree number i, on at most the count of boxes that was given for it. It is still to be built.
  Tree tree(Index i, const void* boxes, int width, const Index* rows, Index count) const;

 private:
  static constexpr int kAlignment = 64;  // of leaves and nodes

  struct Start {
    Index leaf, node;
  };

  const TreeLayout layout_;
  std::vector<Start> starts_;
  ScratchArray<char> room_;
  char *leaves_, *nodes_, *tips_;
  std::uint16_t* live_;
};

}  // namespace rotloss::cpu
