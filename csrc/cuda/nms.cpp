// Launches NMS, round by round, and then fusion.
#include <cmath>

#include "cuda/launch.h"

namespace rotloss::cuda {
namespace {

template <class Formula, class T>
const Kernel<NmsJob, NmsState<Formula, T>> kPrepare("nms.cuh", "prepare_kernel", Tag<Formula>(), Tag<T>());
template <class Formula, class T>
const Kernel<NmsState<Formula, T>, Index, int> kMark("nms.cuh", "mark_kernel", Tag<Formula>(), Tag<T>());
template <class Formula, class T>
const Kernel<NmsState<Formula, T>, Index, int, const Index*, Index*> kSettle("nms.cuh", "settle_kernel", Tag<Formula>(),
                                                                             Tag<T>());
template <class Formula, class T>
const Kernel<NmsState<Formula, T>, Index> kSweep("nms.cuh", "sweep_kernel", Tag<Formula>(), Tag<T>());

template <class T>
const Kernel<NmsJob, Clusters> kMeasureVotes("fusion.cuh", "measure_votes_kernel", Tag<T>());
template <class T>
const Kernel<NmsJob, Clusters, int> kAddVotes("fusion.cuh", "add_votes_kernel", Tag<T>());
template <class T>
const Kernel<NmsJob, Clusters, int> kMoveLeaders("fusion.cuh", "move_leaders_kernel", Tag<T>());

// Shares out the workspace among the state's arrays, and returns its size.
template <class Formula, class T>
Index lay_out(NmsState<Formula, T>& state, const NmsJob& job, bool fuses) {
  const Index rows = state.rows = job.rows, words = ceil_div(rows, kWarp);
  state.seats = static_cast<int>(std::min<Index>(words * kWarp, kRoundSize));
  Index used = 0;
  const auto take = [&](auto*& array, Index count) {
    const auto address = reinterpret_cast<std::uintptr_t>(job.workspace) + used;
    array = reinterpret_cast<std::remove_reference_t<decltype(array)>>(address);
    used += ceil_div(count * sizeof *array, 16) * 16;
  };
  take(state.bounds, words * kWarp), take(state.boxes, rows), take(state.labels, rows), take(state.alive, words);
  take(state.marks, state.seats / kWarp * state.seats), take(state.mark_summaries, kSummaryWords * state.seats);
  take(state.kept_bounds, state.seats), take(state.kept_seats, state.seats), take(state.kept_counts, 1);
  if (fuses) take(state.clusters.leaders, rows), take(state.clusters.sums, rows);
  if (!job.labels) state.labels = nullptr;
  return used;
}

template <class T>
void fuse(const NmsJob& job, const Clusters& clusters, Executor executor) {
  const int bits = 61 - std::ilogb(job.rows);  // that one vote may fill, so that the sum of all fits in 64
  const Index blocks = ceil_div(job.rows, kThreads);
  kMeasureVotes<T>.launch(blocks, kThreads, executor, job, clusters);
  kAddVotes<T>.launch(blocks, kThreads, executor, job, clusters, bits);
  kMoveLeaders<T>.launch(blocks, kThreads, executor, job, clusters, bits);
}

template <class Formula, class T>
Index suppress(const NmsJob& job, Executor executor) {
  NmsState<Formula, T> state = {unpack<Formula, T>(job.options), static_cast<T>(job.threshold)};
  lay_out(state, job, job.fused);
  kPrepare<Formula, T>.launch(ceil_div(job.rows, kThreads), kThreads, executor, job, state);
  for (Index round_start = 0; round_start < job.rows; round_start += kRoundSize) {
    const int words = static_cast<int>(ceil_div(std::min<Index>(kRoundSize, job.rows - round_start), kWarp));
    const Index later_boxes = std::max<Index>(job.rows - round_start - kRoundSize, 0);
    kMark<Formula, T>.launch(words * ceil_div(words * kWarp, kThreads), kThreads, executor, state, round_start, words);
    kSettle<Formula, T>.launch(1, std::min(words * kWarp, +kSettleThreads), executor, state, round_start, words,
                               job.order, job.keep);
    kSweep<Formula, T>.launch(ceil_div(later_boxes, kThreads) * (kWordsInARound / kSweepWords), kThreads, executor,
                              state, round_start);
    // A long NMS waits for the GPU now and then, so that Ctrl-C can stop it.
    if (later_boxes && round_start / kRoundSize % 16 == 15) {
      executor.device->wait(executor.stream);
      if (user_interrupted()) throw Interrupted();
    }
  }
  if (job.fused) fuse<T>(job, state.clusters, executor);
  Index count;
  executor.device->read(&count, &state.kept_counts->so_far, sizeof count, executor.stream);
  return count;
}

}  // namespace

Index nms_workspace(int formula, bool is_double, Index rows, bool fuses) {
  const NmsJob job = {formula, {}, is_double, rows};
  Index bytes = 0;
  dispatch(job, [&](auto tag, auto zero) {
    using Formula = typename decltype(tag)::Type;
    if constexpr (Formula::kSuppresses) {
      NmsState<Formula, decltype(zero)> state = {};
      bytes = lay_out(state, job, fuses);
    }
  });
  return bytes;
}

Index Backend::nms(const NmsJob& job, Executor executor) {
  Index count = 0;
  dispatch(job, [&](auto tag, auto zero) {
    using Formula = typename decltype(tag)::Type;
    if constexpr (Formula::kSuppresses) count = job.rows ? suppress<Formula, decltype(zero)>(job, executor) : 0;
  });
  return count;
}

}  // namespace rotloss::cuda
