// Cuts jobs into pieces for the kernels. Sums are cut by the job alone, never by the number of threads.
#include "cpu/backend.h"

#include <numeric>

#include "cpu/runtime.h"

namespace rotloss::cpu {
namespace {

// Runs run_piece(i, watch) for each i below count, and gives a reducing job the sum of what they return.
template <class Piece>
void sum_pieces(const Job& job, Index count, Index grain, int threads, const Piece& run_piece) {
  std::vector<double> sums(job.reduce ? count : 0);
  parallel_for(count, grain, threads, [&](Index i, InterruptWatch& watch) {
    const double sum = run_piece(i, watch);
    if (job.reduce) sums[i] = sum;
  });
  if (!job.reduce || !job.value.data) return;
  const double total = std::accumulate(sums.begin(), sums.end(), 0.0) * job.scale;
  if (job.is_double) {
    *static_cast<double*>(job.value.data) = total;
  } else {
    *static_cast<float*>(job.value.data) = static_cast<float>(total);
  }
}

}  // namespace

void Backend::rows(const Job& job, int threads) {
  const auto kernel = kernels(job.is_double).rows;
  const Index rows = pair_count(job), piece_size = job.cost > 1 ? 32 : 1024;
  sum_pieces(job, ceil_div(rows, piece_size), rows < 2048 && piece_size > 32 ? 2 : 1, threads,
             [&](Index i, InterruptWatch&) { return kernel(job, nth_piece(i, rows, piece_size)); });
}

void Backend::pairs(const Job& job, int threads) {
  const auto kernel = kernels(job.is_double).pairs;
  if (pair_count(job) * job.cost < 8192) threads = 1;
  // The result is cheapest to write row by row, unless its rows are too short to fill the lanes.
  const int inner_axis = job.shape[2] >= 12 || job.shape[2] >= job.shape[1] ? 2 : 1;
  const Index outer_count = job.shape[3 - inner_axis], inner_count = job.shape[inner_axis];
  Index outer_size = ceil_div(kMostOuterBoxes, ceil_div(job.cost, 16)),
        inner_size = most_inner_boxes(job.is_double ? 8 : 4);
  if (!job.value.data) {
    // A tile of the backward pass holds some of the boxes that get the gradient, and all of the other set. These cuts
    // do depend on the threads, which is harmless: a box's gradient does not depend on its neighbours.
    const Index parts = ceil_div(2 * threads, job.shape[0]);
    const bool inner_gets_gradient = (job.pred_axis == inner_axis) == !job.grad_target.data;
    if (inner_gets_gradient) {
      outer_size = outer_count,
      inner_size = std::min<Index>(ceil_div(ceil_div(inner_count, parts), 32) * 32, inner_size);
    } else {
      inner_size = inner_count, outer_size = std::min(ceil_div(outer_count, parts), outer_size);
    }
  }
  const Index inner_tiles = ceil_div(inner_count, inner_size), tiles = ceil_div(outer_count, outer_size) * inner_tiles;
  sum_pieces(job, job.shape[0] * tiles, 1, threads, [&](Index i, InterruptWatch& watch) {
    const Index tile = i % tiles;
    return kernel(job, {i / tiles, inner_axis, nth_piece(tile / inner_tiles, outer_count, outer_size),
                        nth_piece(tile % inner_tiles, inner_count, inner_size), &watch});
  });
}

void Backend::scale(const Job& job, int threads) {
  const Index rows = pair_count(job);
  const auto kernel = kernels(job.is_double).scale;
  parallel_for(ceil_div(rows, 1024), 4, threads,
               [&](Index i, InterruptWatch&) { kernel(job, nth_piece(i, rows, 1024)); });
}

void Backend::polar(const PolarJob& job, int threads) {
  const Kernels& kernel = kernels(job.is_double);
  kernel.polar_directions(job);
  const Index piece_size = ceil_div(16384, job.samples + 64);
  parallel_for(ceil_div(job.rows, piece_size), 2, threads,
               [&](Index i, InterruptWatch&) { kernel.polar(job, nth_piece(i, job.rows, piece_size)); });
}

}  // namespace rotloss::cpu
