// The boundary between the CPU back end, which plans and threads the work, and the kernels, which are compiled once
// for each instruction set. The kernels allocate nothing and use no container of the standard library: an inline
// function shared across this boundary could be linked as its AVX copy.
#pragma once

#include "engine/jobs.h"

namespace rotloss::cpu {

struct Range {
  Index begin, end;
};

// The most boxes that a tile prepares at once. Inner boxes take the same room in float32 and in float64.
constexpr int most_inner_boxes(int number_size) { return 4096 / number_size; }
constexpr int kMostOuterBoxes = 128;

// Tells a long job to give up. See runtime.h.
class InterruptWatch;
bool must_stop(InterruptWatch&);

// A block of a matrix of pairs. Its inner boxes fill the SIMD lanes, and its outer boxes are taken one at a time.
struct Tile {
  Index batch;
  int inner_axis;  // the job's dimension along which the inner boxes run: 1 or 2
  Range outer, inner;
  InterruptWatch* watch;
};

// A tree of bounding volumes has this many children to a node.
constexpr int kFanOut = 16, kMaxDepth = 16;

// What the back end must know to plan such a tree for a shape.
struct TreeLayout {
  int width, axes;  // the numbers of a box, and those of its centre, which its sides follow
  Index leaf_bytes, node_bytes, tips_bytes;
};

// The boxes of a tree, all finite, and its memory. A slot is a position in the leaves.
struct Tree {
  const void* boxes;
  int width;            // the layout's; or its `axes`, for points
  const Index* rows;    // the row of `boxes` for each slot; neighbouring slots should lie close together
  Index count;          // of slots
  void* leaves;         // room for ceil(count / kFanOut)
  void* nodes;          // room for every level above the leaves
  void* tips;           // the same again, for the two ends of each box
  std::uint16_t* live;  // room for each leaf and node: a bit for each child that still holds a box
};

// Boxes of one label.
struct NmsGroup {
  const NmsJob* job;
  Tree tree;
  const Index* slots;  // of the boxes, best score first
  char* is_kept;       // by the job's row: set to 1 for the kept boxes
  Index* removers;     // null, or by slot, to the end of the last leaf: set to the row of the box that removed it
  InterruptWatch* watch;
};

struct NmsKernel {
  void (*run)(const NmsGroup&);
  TreeLayout layout;
};

// Some members of clusters beside their leaders, and room for their votes. See geometry/fusion.h.
template <class T>
struct VoteBatch {
  static constexpr int kMost = 128;
  T members[5 * kMost], scores[kMost], leaders[5 * kMost], leader_scores[kMost];
  T pulls[5 * kMost], weights[kMost];
};

// What a search finds: a box of the tree, and the formula's value with it, which is not 0.
struct Hit {
  Index slot;
  double value;
};

// One finite box against a tree that has been built.
struct Search {
  const SparseJob* job;
  const Tree* tree;
  const void* box;
  bool box_is_first;  // is it the formula's first operand?
  Hit* hits;          // room for one to each slot
  // Null, or each slot's largest value so far, to the end of the last leaf. The search updates it, and leaves out a hit
  // that is below both its slot's largest value and this search's.
  void* best_of_slot;
};

struct SearchKernel {
  void (*build)(const Tree&);
  Index (*run)(const Search&);  // returns the number of hits
  TreeLayout layout;
  int first_width;  // the numbers of the formula's first operand
  bool boolean;
};

// The kernels for one number type. `rows` and `pairs` return the sum of the values, if the job reduces them.
struct Kernels {
  double (*rows)(const Job&, Range rows);
  double (*pairs)(const Job&, const Tile&);
  void (*scale)(const Job&, Range rows);
  void (*polar_directions)(const PolarJob&);
  void (*polar)(const PolarJob&, Range rows);
  NmsKernel (*nms)(int formula);
  void (*cast_votes)(void* votes, Index count);
  SearchKernel (*search)(int formula);
};

struct InstructionSet {
  const char* name;
  Kernels f32, f64;
};

}  // namespace rotloss::cpu
