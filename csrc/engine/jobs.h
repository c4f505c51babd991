// What a back end is asked to do: addresses, strides and sizes, validated and allocated by the caller.
#pragma once

#include <cstdint>

namespace rotloss {

using Index = std::int64_t;

// `native` is the type that the job computes in. The half types go with float32 only, and `boolean` is for results.
enum class Storage { native, float16, bfloat16, boolean };

// An array with the job's three dimensions, and a fourth for the numbers of a box. Strides count elements; 0 repeats.
struct View {
  void* data;  // null if the operand is absent
  Storage storage;
  int width;  // numbers in the fourth dimension; a box that lacks some has 0 for them
  bool flat;  // does stride[2] alone lead from each row to the next, through all three dimensions?
  Index stride[3], column;
};

// Memory that a GPU may use as it likes, counted in native numbers.
struct Workspace {
  void* data;
  Index size;
};

constexpr int kMaxOptions = 8;

// A formula on (batch, n, m) pairs of boxes. Results are contiguous, and any of them may be absent.
struct Job {
  int formula;
  double options[kMaxOptions];  // in the order in which the formula lists them
  Index cost;                   // of a pair, where a closed form costs 1
  bool is_double;
  Index shape[3];
  View pred, target;
  View weight;    // one number to a pair, or one to each of a box's numbers
  View upstream;  // multiplies each pair's gradients
  bool reduce;    // is `value` the sum over the pairs?
  double scale;   // multiplies that sum and the gradients
  View value, grad_pred, grad_target;
  // For all pairs: `pred` varies along this dimension, 1 or 2, and `target` along the other. A job then asks for one
  // result, and a gradient has a native row for each box.
  int pred_axis;
  Workspace workspace;
};

inline Index pair_count(const Job& job) { return job.shape[0] * job.shape[1] * job.shape[2]; }

struct PolarJob {
  bool is_double;
  Index rows, samples;
  const void* boxes;     // (rows, 5)
  void* directions;      // room for (2, samples): cosines, then sines
  const void* upstream;  // (rows, samples) for the backward pass, or null for the forward pass
  void* out;             // forward: radii (rows, samples); backward: gradient (rows, 5)
};

// Greedy suppression by a formula that is 0 for boxes apart. Rows with a NaN score or a non-finite box go.
struct NmsJob {
  int formula;
  double options[kMaxOptions];
  bool is_double;
  Index rows;
  const void* boxes;    // contiguous and native
  const void* scores;   // (rows): float32 or float64 on the CPU, and native beside `order`
  const Index* labels;  // (rows), or null
  const Index* order;   // the rows, best score first, for a back end that does not sort
  double threshold;
  Index* keep;  // receives the kept rows, best score first
  void* workspace;
  // For fusion, which takes rectangles only; null for plain NMS.
  void* fused;  // receives a box for each row of `keep`
  // A GPU leaves the clusters' scores to its caller. Unless this is null, it receives each row's cluster, as its
  // leader's position in `keep`, or -1 for none.
  Index* clusters;
  // The CPU scores them, and orders `keep` and `fused` by that.
  void* fused_scores;  // receives a score for each row of `keep`, of the type of `scores`
  const Index* views;  // (rows), or null for one view. If one is out of range, the job does nothing and returns -1
  Index view_count;
  bool scores_are_double;
};

struct Findings;

// The pairs of two sets of boxes whose value is not 0, under a formula that is 0 for boxes apart. NaN is not 0, but for
// a boolean formula it is false. A back end first counts them, and then lists them in the room that the caller has
// made.
struct SparseJob {
  int formula;
  double options[kMaxOptions];
  bool is_double;
  Index batches, n, m;         // all above 0
  const void *first, *second;  // (batches, n, the first operand's width) and (batches, m, width), contiguous and native
  bool only_best;              // permits leaving out pairs that are the largest of neither their row nor their column
  Index limit;                 // permits counting to stop once the counts add up to more
  Findings* findings;          // the CPU's notes from the one call to the other
  void* workspace;             // for a GPU, through both calls: 32 bytes for each box of `second`
  Index* counts;               // (batches * n, the back end's column_chunks): receives the number of pairs in each
  const Index* ends;           // for listing: the cumulative sums of those. The last is above 0
  Index *rows, *columns;       // receive the pairs, by row and then by column. Rows are counted through all batches
  void* values;                // native; null for a boolean formula
};

// A long job asks this now and then, on the thread that started it, and throws Interrupted if the answer is yes.
bool user_interrupted();
struct Interrupted {};

}  // namespace rotloss
