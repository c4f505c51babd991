// The boundary between the CPU back end, which plans and threads the work, and the kernels, which are compiled once
// for each instruction set. The kernels allocate nothing and use no container of the standard library: an inline
// function shared across this boundary could be linked as its AVX copy.
#pragma once

#include "jobs.h"

namespace rotloss::cpu {

struct Range {
  Index begin, end;
};

// The most boxes in one pairwise call, on the side that fills the SIMD lanes and on the side taken one at a time.
constexpr Index kTileLanes = 1024, kTileSingles = 128;

// NMS's index is a tree of bounding volumes with this many children to a node.
constexpr int kFanOut = 16, kMaxDepth = 16;

template <class T>
struct alignas(64) NmsLeaf {
  T prepared[8][kFanOut];
  T size[kFanOut];
};

// Bounds on x, y and size for each child.
template <class T>
struct alignas(64) NmsNode {
  T low[3][kFanOut], high[3][kFanOut];
};

// Boxes of one label.
template <class T>
struct NmsGroup {
  const NmsJob<T>* job;
  Index count;
  const Index* rows;    // the job's row for each slot; neighbouring slots should lie close together
  const Index* slots;   // the slots, best score first
  NmsLeaf<T>* leaves;   // room for ceil(count / kFanOut)
  NmsNode<T>* nodes;    // room for every level above the leaves
  std::uint16_t* live;  // room for one entry to each leaf and node
  char* kept;           // set to 1 for the job's rows that stay
};

template <class T>
struct Kernels {
  double (*loss)(const LossJob<T>&, Range rows);  // returns the sum of those rows
  void (*scale_rows)(T* boxes, const T* factors, Range rows);
  void (*polar)(const PolarJob<T>&, Range rows);
  void (*overlap)(const PairwiseJob<T>&, Index batch, Range a, Range b, bool lanes_over_b);
  void (*overlap_gradient)(const PairwiseJob<T>&, Index batch, Range owners);
  void (*nms)(const NmsGroup<T>&);
};

struct InstructionSet {
  const char* name;
  Kernels<float> f32;
  Kernels<double> f64;
};

}  // namespace rotloss::cpu
