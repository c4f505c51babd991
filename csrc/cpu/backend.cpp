// Cuts jobs into pieces for the kernels. Sums are cut by the job alone, never by the number of threads.
#include "cpu/backend.h"

#include <numeric>

#include "cpu/runtime.h"

namespace rotloss::cpu {
namespace {

// Runs piece(i, watch) for each i below count, and gives a reducing job the sum of what they return.
template <class Piece>
void sum_pieces(const Job& job, Index count, Index grain, Place threads, const Piece& piece) {
  std::vector<double> sums(job.reduce ? count : 0);
  parallel_for(count, grain, threads, [&](Index i, Watch& watch) {
    const double sum = piece(i, watch);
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

void Backend::rows(const Job& job, Place threads) {
  const auto kernel = kernels(job.is_double).rows;
  const Index rows = pair_count(job), size = job.cost > 1 ? 32 : 1024;
  sum_pieces(job, pieces(rows, size), rows < 2048 && size > 32 ? 2 : 1, threads,
             [&](Index i, Watch&) { return kernel(job, piece(i, rows, size)); });
}

void Backend::pairs(const Job& job, Place threads) {
  const auto kernel = kernels(job.is_double).pairs;
  if (pair_count(job) * job.cost < 8192) threads = 1;
  // Rows of the result are the cheaper way to write it, unless they are too short to fill the lanes.
  const int lane_axis = job.shape[2] >= 12 || job.shape[2] >= job.shape[1] ? 2 : 1;
  const Index singles = job.shape[3 - lane_axis], lanes = job.shape[lane_axis];
  Index single_size = pieces(kTileSingles, pieces(job.cost, 16)), lane_size = tile_lanes(job.is_double ? 8 : 4);
  if (!job.value.data) {
    // These cuts do follow the threads, which is harmless: a box's gradient does not depend on its neighbours.
    const Index parts = pieces(2 * threads, job.shape[0]);
    if ((job.pred_axis == lane_axis) == !job.grad_target.data) {
      single_size = singles, lane_size = std::min<Index>(pieces(pieces(lanes, parts), 32) * 32, lane_size);
    } else {
      lane_size = lanes, single_size = std::min(pieces(singles, parts), single_size);
    }
  }
  const Index across = pieces(lanes, lane_size), tiles = pieces(singles, single_size) * across;
  sum_pieces(job, job.shape[0] * tiles, 1, threads, [&](Index i, Watch& watch) {
    const Index tile = i % tiles;
    return kernel(job, {i / tiles, lane_axis, piece(tile / across, singles, single_size),
                        piece(tile % across, lanes, lane_size), &watch});
  });
}

void Backend::scale(const Job& job, Place threads) {
  const Index rows = pair_count(job);
  const auto kernel = kernels(job.is_double).scale;
  parallel_for(pieces(rows, 1024), 4, threads, [&](Index i, Watch&) { kernel(job, piece(i, rows, 1024)); });
}

void Backend::polar(const PolarJob& job, Place threads) {
  const Kernels& kernel = kernels(job.is_double);
  kernel.polar_directions(job);
  const Index size = pieces(16384, job.samples + 64);
  parallel_for(pieces(job.rows, size), 2, threads,
               [&](Index i, Watch&) { kernel.polar(job, piece(i, job.rows, size)); });
}

}  // namespace rotloss::cpu
