// Greedy NMS in rounds of kRoundSize boxes, so that memory stays linear.
//
// A box's rank is its position in order of score, and its seat is its position in its round. A box marks a worse one
// that it would remove if it were kept. Each round has three kernels:
//   mark    finds the marks among the round's own boxes
//   settle  decides which of those boxes are kept
//   sweep   lets the kept boxes remove boxes of later rounds
#pragma once

#include "cuda/kernels/fusion.cuh"
#include "cuda/kernels/memory.cuh"
#include "geometry/bounds.h"

namespace rotloss::cuda {

// The word with only its lowest set bit left.
ROTLOSS_INLINE Word lowest_set(Word bits) { return bits & (0 - bits); }

// Runs once, before the rounds, with a thread to each rank.
template <class Formula, class T>
__global__ void __launch_bounds__(kThreads) prepare_kernel(const NmsJob job, const NmsState<Formula, T> state) {
  using Shape = typename Formula::Shape;
  const Index padded = ceil_div(state.rows, kWarp) * kWarp;
  for (Index rank = Index{blockIdx.x} * kThreads + threadIdx.x; rank < padded; rank += Index{gridDim.x} * kThreads) {
    const Index row = job.order[rank < state.rows ? rank : 0];
    const auto box = Shape::prepare(read_box<Shape::kWidth>(static_cast<const T*>(job.boxes) + Shape::kWidth * row));
    const T score = static_cast<const T*>(job.scores)[row];
    const Word alive = __ballot_sync(kWholeWarp, rank < state.rows && box.angle * 0 == 0 && score == score);
    state.bounds[rank] = bounds_of(box);
    if (rank < state.rows) state.boxes[rank] = box;
    if (rank < state.rows && state.labels) state.labels[rank] = job.labels[row];
    if (rank < state.rows && state.clusters.leaders) {
      state.clusters.leaders[rank] = alive >> rank % kWarp & 1 ? kLeaderUnknown : kNoLeader;
    }
    if (rank % kWarp == 0) state.alive[rank / kWarp] = alive;
    for (int part = 0; part < kSummaryWords && rank < state.seats; ++part) {
      state.mark_summaries[kSummaryWords * rank + part] = 0;
    }
    if (rank == 0) *state.kept_counts = {0, 0};
  }
}

// Which of 32 boxes, with these bounds and the ranks rank_of(i), mark the box `rank`? Only the `eligible` ones count.
// They are all culled by their bounds first, so that a warp's few remaining pairs are evaluated side by side.
template <bool FirstOnly, class Formula, class T, class RankOf>
ROTLOSS_INLINE Word marks_on(const NmsState<Formula, T>& state, Index rank, const Bounds<Real<T>>* bounds,
                             Word eligible, RankOf rank_of) {
  const auto own = state.bounds[rank];
  Word near = 0, found = 0;
  ROTLOSS_UNROLL
  for (int i = 0; i < kWarp; ++i) {
    const auto other = bounds[i];  // a copy is one load
    near |= may_meet(own, other) ? 1u << i : 0;
  }
  near &= eligible;
  for (Word remaining = state.labels ? near : 0; remaining; remaining &= remaining - 1) {
    if (state.labels[rank_of(__ffs(remaining) - 1)] != state.labels[rank]) near ^= lowest_set(remaining);
  }
  for (; near && !(FirstOnly && found); near &= near - 1) {
    const auto overlap = Formula::Shape::template evaluate<Formula, kNoGrad, Real<T>>(
        state.boxes[rank_of(__ffs(near) - 1)], state.boxes[rank], {}, state.options);
    if (suppresses(overlap.value, Real<T>(state.threshold))) found |= lowest_set(near);
  }
  return found;
}

// A thread to each box of the round and each word of better boxes.
template <class Formula, class T>
__global__ void __launch_bounds__(kThreads)
    mark_kernel(const NmsState<Formula, T> state, Index round_start, int words) {
  const int blocks_across = static_cast<int>(ceil_div(words * kWarp, kThreads));
  for (int task = blockIdx.x; task < words * blocks_across; task += gridDim.x) {
    const int w = task / blocks_across, seat = task % blocks_across * kThreads + threadIdx.x;
    if (seat <= w * kWarp || seat >= words * kWarp) continue;
    const Word* alive = state.alive + round_start / kWarp;
    const Word eligible = alive[w] & (seat / kWarp == w ? (1u << seat % kWarp) - 1 : ~0u);
    if (!eligible || !(alive[seat / kWarp] >> seat % kWarp & 1)) continue;
    const Index base = round_start + w * kWarp;
    if (const Word found = marks_on<false>(state, round_start + seat, state.bounds + base, eligible,
                                           [&](int i) { return base + i; })) {
      state.marks[w * state.seats + seat] = found;
      atomicOr(&state.mark_summaries[kSummaryWords * seat + w / kWarp], 1u << w % kWarp);
    }
  }
}

// The seat of the best kept box among those that mark the box in `seat`. `summary` tells which words hold its marks.
template <class Formula, class T>
ROTLOSS_INLINE int best_remover(const NmsState<Formula, T>& state, int seat, const Word (&summary)[kSummaryWords],
                                const Word* kept) {
  ROTLOSS_UNROLL
  for (int part = 0; part < kSummaryWords; ++part) {
    for (Word remaining = summary[part]; remaining; remaining &= remaining - 1) {
      const int w = part * kWarp + __ffs(remaining) - 1;
      if (const Word removing = state.marks[w * state.seats + seat] & kept[w]) return w * kWarp + __ffs(removing) - 1;
    }
  }
  return seat;
}

// One block, a thread to a box. A box is removed once a box that marks it is kept, and is kept once all that mark it
// are removed. So there are as many steps as the longest chain of marks, and each settles at least one more warp.
template <class Formula, class T>
__global__ void __launch_bounds__(kSettleThreads, 1)
    settle_kernel(const NmsState<Formula, T> state, Index round_start, int words, const Index* order, Index* keep) {
  __shared__ Word kept[kWordsInARound], unsettled[kWordsInARound];
  const int lane = threadIdx.x % kWarp, warp = threadIdx.x / kWarp, warps = blockDim.x / kWarp;
  const Index kept_earlier = state.kept_counts->so_far;
  int kept_count = 0;
  for (int first_word = 0; first_word < words; first_word += warps) {
    const int word = first_word + warp, seat = word * kWarp + lane;
    const bool present = word < words;
    Word warp_unsettled = present ? state.alive[round_start / kWarp + word] : 0, warp_kept = 0;
    Word summary[kSummaryWords], unchecked[kSummaryWords];  // words with marks: all, and those not yet ruled out
    ROTLOSS_UNROLL
    for (int part = 0; part < kSummaryWords; ++part) {
      summary[part] = unchecked[part] = present ? state.mark_summaries[kSummaryWords * seat + part] : 0;
    }
    const bool is_alive = warp_unsettled >> lane & 1;
    const Index row = is_alive ? order[round_start + seat] : 0;
    const auto bounds = state.bounds[present ? round_start + seat : 0];
    // Marks from the box's own warp are settled by ballots, and the others through shared memory.
    Word marks_from_warp = 0;
    ROTLOSS_UNROLL
    for (int part = 0; part < kSummaryWords; ++part) {
      if (unchecked[part]) state.mark_summaries[kSummaryWords * seat + part] = 0;  // for the next round
      if (part == word / kWarp && unchecked[part] >> word % kWarp & 1) {
        marks_from_warp = state.marks[word * state.seats + seat];
        unchecked[part] ^= 1u << word % kWarp;
      }
    }
    if (present && lane == 0) kept[word] = 0, unsettled[word] = warp_unsettled;

    while (__syncthreads_or(warp_unsettled != 0)) {
      bool is_removed = false, must_wait = false;
      ROTLOSS_UNROLL
      for (int part = 0; part < kSummaryWords; ++part) {
        while (unchecked[part] && !is_removed && !must_wait && warp_unsettled >> lane & 1) {
          const int w = part * kWarp + __ffs(unchecked[part]) - 1;
          const Word marks = state.marks[w * state.seats + seat];
          is_removed = marks & kept[w], must_wait = marks & unsettled[w];
          if (!must_wait) unchecked[part] &= unchecked[part] - 1;
        }
      }
      for (Word settled = warp_unsettled; settled; warp_unsettled &= ~settled) {
        const bool is_unsettled = warp_unsettled >> lane & 1;
        is_removed = is_removed || marks_from_warp & warp_kept;
        const Word newly_kept =
            __ballot_sync(kWholeWarp, is_unsettled && !is_removed && !must_wait && !(marks_from_warp & warp_unsettled));
        settled = newly_kept | __ballot_sync(kWholeWarp, is_unsettled && is_removed);
        warp_kept |= newly_kept;
      }
      __syncthreads();
      if (present && lane == 0) kept[word] = warp_kept, unsettled[word] = warp_unsettled;
    }

    // Lane w counts the boxes that warp w has kept. A running sum over the lanes then gives each box its position.
    int running_count = lane < warps && first_word + lane < words ? __popc(kept[first_word + lane]) : 0;
    for (int step = 1; step < kWarp; step *= 2) {
      const int more = __shfl_sync(kWholeWarp, running_count, lane - step);
      if (lane >= step) running_count += more;
    }
    const int position = kept_count + __shfl_sync(kWholeWarp, running_count, warp) - __popc(warp_kept >> lane);
    kept_count += __shfl_sync(kWholeWarp, running_count, kWarp - 1);
    const bool is_kept = warp_kept >> lane & 1;
    if (is_kept) {
      keep[kept_earlier + position] = row;
      state.kept_seats[position] = seat;
      state.kept_bounds[position] = bounds;
    }
    if (is_alive && state.clusters.leaders) {
      state.clusters.leaders[round_start + seat] =
          static_cast<int>(round_start) + (is_kept ? seat : best_remover(state, seat, summary, kept));
      if (is_kept) {
        state.clusters.sums[round_start + seat] = {0, {}, kLowestExponent, static_cast<int>(kept_earlier) + position};
      }
    }
  }
  // The sweep reads whole words of bounds.
  if (warp == 0 && kept_count % kWarp && lane >= kept_count % kWarp) {
    state.kept_bounds[kept_count / kWarp * kWarp + lane] = {0, 0, 0, 0};
  }
  if (threadIdx.x == 0) state.kept_counts->in_round = kept_count, state.kept_counts->so_far = kept_earlier + kept_count;
}

// A thread to each box after this round, which is a full one, and to each kSweepWords words of the round's kept boxes.
template <class Formula, class T>
__global__ void __launch_bounds__(kThreads) sweep_kernel(const NmsState<Formula, T> state, Index round_start) {
  const int kept_count = static_cast<int>(state.kept_counts->in_round), lane = threadIdx.x % kWarp;
  const Index blocks_across = ceil_div(state.rows - round_start - kRoundSize, kThreads);
  for (Index task = blockIdx.x; task < blocks_across * ceil_div(kept_count, kSweepWords * kWarp); task += gridDim.x) {
    const Index rank = round_start + kRoundSize + task % blocks_across * kThreads + threadIdx.x;
    if (rank - lane >= state.rows) continue;
    const int begin = static_cast<int>(task / blocks_across) * kSweepWords * kWarp;
    // Other blocks remove boxes meanwhile, which only saves work. For fusion, a box that a worse kept box has removed
    // may still have a better leader among these.
    Word* const word = state.alive + rank / kWarp;
    int* const leaders = state.clusters.leaders;
    const bool needs_sweep = leaders
                                 ? rank < state.rows && __ldcg(leaders + rank) > round_start + state.kept_seats[begin]
                                 : __ldcg(word) >> lane & 1;
    bool is_removed = false;
    for (int k = begin; k < begin + kSweepWords * kWarp && k < kept_count && needs_sweep && !is_removed; k += kWarp) {
      const Word eligible = kept_count - k < kWarp ? (1u << (kept_count - k)) - 1 : ~0u;
      const auto rank_of = [&](int i) { return round_start + state.kept_seats[k + i]; };
      const Word remover = marks_on<true>(state, rank, state.kept_bounds + k, eligible, rank_of);
      if (remover && leaders) atomicMin(leaders + rank, static_cast<int>(rank_of(__ffs(remover) - 1)));
      is_removed = remover;
    }
    if (const Word removed = __ballot_sync(kWholeWarp, is_removed); removed && lane == 0) atomicAnd(word, ~removed);
  }
}

}  // namespace rotloss::cuda
