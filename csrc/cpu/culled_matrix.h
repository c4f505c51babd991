// The matrix of values of a formula that is 0 for boxes apart, with no weight. A tile is filled with zeros, and only
// the pairs whose bounds may meet are evaluated. Where those are many, whole registers are evaluated. Where they are
// few, they are first gathered into full registers.
#pragma once

#include "cpu/bundles.h"
#include "cpu/pairs.h"

namespace rotloss::ROTLOSS_ISA {

template <class Shape, class T>
class CulledMatrix {
  using V = Real<T>;
  using Prepared = PreparedOf<Shape, V>;
  static constexpr int L = V::kLanes, kMostInner = cpu::most_inner_boxes(sizeof(T)), kRegisters = kMostInner / L;
  static constexpr unsigned kAllLanes = (1u << L) - 1;
  // How many registers are listed before they are evaluated, and how many go to the formula at once.
  static constexpr int kMostListed = 96, kMostBundles = 16;

  // An outer box and a register of inner boxes that it may meet, in one word. From the top: the outer box's number, the
  // register's number, and a bit for each lane that is surely apart.
  struct Candidate {
    unsigned bits;

    ROTLOSS_INLINE unsigned outer() const { return (bits >> L) / kRegisters; }
    ROTLOSS_INLINE unsigned inner_register() const { return (bits >> L) % kRegisters; }
    ROTLOSS_INLINE unsigned near_lanes() const { return ~bits & kAllLanes; }
  };

 public:
  CulledMatrix(const Job& job, EvaluateBundles<Shape, T> evaluate, const cpu::Tile& tile)
      : job_(job), evaluate_(evaluate), inner_axis_(tile.inner_axis) {
    outer_.fill(job, tile.batch, 3 - inner_axis_, tile.outer);
    inner_.fill(job, tile.batch, inner_axis_, tile.inner);
    const Index* stride = job.value.stride;
    outer_stride_ = stride[3 - inner_axis_], inner_stride_ = stride[inner_axis_];
    corner_ = tile.batch * stride[0] + outer_.begin * outer_stride_ + inner_.begin * inner_stride_;
    const bool writes_directly = inner_axis_ == 2 && job.value.storage == Storage::native;
    direct_corner_ = writes_directly ? static_cast<T*>(job.value.data) + corner_ : nullptr;
  }

  void fill() {
    if (inner_axis_ == 1) clear(corner_, inner_.count, outer_.count);
    const int registers = (inner_.count + L - 1) / L;
    Candidate list[kMostListed + kRegisters];
    bool all_listed = false;  // was every register of the last row listed? Then the next may need no zeros
    for (int outer = 0; outer < outer_.count;) {
      Candidate* end = list;
      bool may_gather = job_.value.storage == Storage::native;
      for (; outer < outer_.count && end < list + kMostListed; ++outer) {
        const Candidate* const begin = end;
        const bool clears = direct_corner_ && inner_.count >= L && !all_listed;
        end = clears ? list_candidates_and_clear(outer, end) : list_candidates(outer, end);
        all_listed = end - begin == registers;
        if (clears || inner_axis_ == 1) continue;
        if (all_listed) {
          may_gather = false;
        } else {
          clear(corner_ + outer * outer_stride_, 1, inner_.count);
        }
      }
      if (may_gather && are_mostly_apart(list, end)) {
        gather_and_write(list, end);
      } else {
        write_whole_registers(list, end);
      }
    }
  }

 private:
  // Adds the registers that an outer box may meet to the list, and returns the list's new end.
  ROTLOSS_INLINE Candidate* list_candidates(unsigned outer, Candidate* list) const {
    unsigned apart_lanes[kRegisters];
    inner_.compare(
        repeat_lane<T>(outer_.edges[outer / L], outer % L),
        [&](std::size_t i, unsigned apart) { apart_lanes[i] = apart; },
        [&](unsigned i) { *list++ = {(outer * kRegisters + i) << L | apart_lanes[i]}; });
    return list;
  }

  // The same in one loop that also writes the row's zeros, which hides the time that memory takes for them.
  ROTLOSS_INLINE Candidate* list_candidates_and_clear(int outer, Candidate* list) const {
    const auto one = repeat_lane<T>(outer_.edges[outer / L], outer % L);
    const auto *others = inner_.edges, *const last = others + (inner_.count - 1) / L;
    T *zeros = direct_corner_ + outer * outer_stride_, *const last_zeros = zeros + inner_.count - L;
    const Index next_row = outer + 1 < outer_.count ? outer_stride_ : 0;
    unsigned position = outer * kRegisters << L;
    const auto list_if_near = [&] {
      const unsigned apart = V::lane_bits(one.apart_from(*others));
      list->bits = position + apart;
      list += apart < kAllLanes;
    };
    for (; others < last; ++others, position += 1u << L, zeros += L) {
      list_if_near();
      store(zeros, V(0));
      prefetch(zeros[next_row]);
    }
    list_if_near();
    store(last_zeros, V(0));
    return list;
  }

  // Are fewer than a third of the listed lanes near? Gathering a pair costs about as much as evaluating it.
  static ROTLOSS_INLINE bool are_mostly_apart(const Candidate* list, const Candidate* end) {
    int pairs = 0;
    for (const Candidate* candidate = list; candidate < end; ++candidate) pairs += count_bits(candidate->near_lanes());
    return 3 * pairs < (end - list) * L;
  }

  void clear(Index at, Index rows, Index columns) {
    const Index size = job_.value.storage == Storage::boolean ? 1 : sizeof(T), row = job_.shape[2];
    if (columns == row) columns *= rows, rows = 1;
    for (Index i = 0; i < rows; ++i)
      memset(static_cast<char*>(job_.value.data) + (at + i * row) * size, 0, columns * size);
  }

  static ROTLOSS_INLINE Bundle<Shape, T> bundle(bool inner_is_pred, const Prepared& outer, const Prepared& inner,
                                                T* values) {
    return {inner_is_pred ? &inner : &outer, inner_is_pred ? &outer : &inner, values};
  }

  ROTLOSS_OUTLINE void write_whole_registers(const Candidate* list, const Candidate* end) {
    const bool inner_is_pred = inner_axis_ == job_.pred_axis;
    const unsigned whole_registers = direct_corner_ ? inner_.count / L : 0;  // these are written where they belong
    for (; list < end; list += kMostBundles) {
      const int count = static_cast<int>(smaller(end - list, kMostBundles));
      Prepared* repeated = nullptr;
      T* row = nullptr;
      unsigned staged = 0;
      for (int k = 0, outer = -1; k < count; ++k) {
        const Candidate candidate = list[k];
        if (outer != static_cast<int>(candidate.outer())) {
          outer = candidate.outer(), repeated = staged_outer_ + k;
          *repeated = repeat_lane<T>(outer_.boxes[outer / L], outer % L);
          if (direct_corner_) row = direct_corner_ + outer * outer_stride_;
        }
        const unsigned at = candidate.inner_register();
        T* values = values_ + k * L;
        if (at < whole_registers) {
          values = row + at * L;
        } else {
          staged |= 1u << k;
        }
        bundles_[k] = bundle(inner_is_pred, *repeated, inner_.boxes[at], values);
      }
      evaluate_(bundles_, count, job_.options);
      for (; staged; staged &= staged - 1) {
        const int k = lowest_bit(staged), inner = list[k].inner_register() * L;
        copy_out(job_.value, corner_ + list[k].outer() * outer_stride_ + inner * inner_stride_, inner_stride_,
                 values_ + k * L, smaller(inner_.count - inner, L));
      }
    }
  }

  ROTLOSS_OUTLINE void gather_and_write(const Candidate* list, const Candidate* end) {
    struct Cell {
      std::uint16_t outer, inner;
    } cells[(kMostListed + kRegisters) * L / 3 + 1];
    int total = 0;
    for (; list < end; ++list) {
      for (unsigned lanes = list->near_lanes(); lanes; lanes &= lanes - 1) {
        const int inner = list->inner_register() * L + lowest_bit(lanes);
        cells[total] = {static_cast<std::uint16_t>(list->outer()), static_cast<std::uint16_t>(inner)};
        total += inner < inner_.count;
      }
    }
    for (int first = 0; first < total; first += kMostBundles * L) {
      const unsigned count = static_cast<unsigned>(smaller(total - first, kMostBundles * L)),
                     registers = (count + L - 1) / L;
      staged_outer_[registers - 1] = staged_inner_[registers - 1] = {};
      for (unsigned i = 0; i < count; ++i) {
        const Cell cell = cells[first + i];
        copy_lane<T>(staged_outer_[i / L], i % L, outer_.boxes[cell.outer / L], cell.outer % L);
        copy_lane<T>(staged_inner_[i / L], i % L, inner_.boxes[cell.inner / L], cell.inner % L);
      }
      for (unsigned k = 0; k < registers; ++k) {
        bundles_[k] = bundle(inner_axis_ == job_.pred_axis, staged_outer_[k], staged_inner_[k], values_ + k * L);
      }
      evaluate_(bundles_, registers, job_.options);
      T* const corner = static_cast<T*>(job_.value.data) + corner_;
      for (unsigned i = 0; i < count; ++i) {
        const Cell cell = cells[first + i];
        corner[cell.outer * outer_stride_ + cell.inner * inner_stride_] = values_[i];
      }
    }
  }

  const Job& job_;
  const EvaluateBundles<Shape, T> evaluate_;
  const int inner_axis_;
  Index corner_, outer_stride_, inner_stride_;  // of the tile in the result
  T* direct_corner_;                            // the corner, if a register of values can be stored as it is; or null
  TileBoxes<Shape, T, true, cpu::kMostOuterBoxes> outer_;
  TileBoxes<Shape, T, true, kMostInner> inner_;
  Prepared staged_outer_[kMostBundles], staged_inner_[kMostBundles];
  Bundle<Shape, T> bundles_[kMostBundles];
  alignas(64) T values_[kMostBundles * L];
};

template <class Shape, class T>
ROTLOSS_OUTLINE void run_culled_matrix(const Job& job, EvaluateBundles<Shape, T> evaluate, const cpu::Tile& tile) {
  CulledMatrix<Shape, T>(job, evaluate, tile).fill();
}

}  // namespace rotloss::ROTLOSS_ISA
