// The all-pairs launcher, tile by tile. A tile's boxes are prepared once, on the stack, and one box at a time, a
// single, meets each register of the others. Backward evaluates the pairs again, and so stores nothing.
#pragma once

#include "cpu/queue.h"
#include "cpu/staging.h"
#include "geometry/bounds.h"

namespace rotloss::ROTLOSS_ISA {

// The boxes along one dimension of a tile.
template <class Shape, class T, bool Sparse, int Most>
struct Side {
  using V = Real<T>;
  static constexpr int W = Shape::kWidth, L = V::kLanes;

  PreparedOf<Shape, V> boxes[Most / L];
  Bounds<V> bounds[Sparse ? Most / L : 1];
  Index begin;
  int count;

  ROTLOSS_OUTLINE void fill(const Job& job, Index batch, int axis, Range rows) {
    const View& view = axis == job.pred_axis ? job.pred : job.target;
    begin = rows.begin, count = static_cast<int>(rows.end - rows.begin);
    Stage<T, W> stage;
    for (int first = 0; first < count; first += kStaged) {
      const Index part = least(count - first, kStaged), stride = view.stride[axis];
      const T* from = stage.read(view, batch * view.stride[0] + (begin + first) * stride, stride, part);
      for (int i = 0; i < part; i += L) {
        const auto& box = boxes[(first + i) / L] = Shape::prepare(load_boxes<W>(from + i * W));
        if constexpr (Sparse) bounds[(first + i) / L] = bounds_of(box);
      }
    }
  }
};

template <class Shape, class T, bool Sparse>
class Pairs {
  using V = Real<T>;
  static constexpr int W = Shape::kWidth, L = V::kLanes, kSize = Queue<Shape, T>::kSize;

 public:
  Pairs(const Job& job, Evaluate<Shape, T> evaluate, const cpu::Tile& tile)
      : job_(job), evaluate_(evaluate), tile_(tile), lane_axis_(tile.lane_axis), single_axis_(3 - tile.lane_axis) {}

  // Returns the sum of the values.
  double forward() {
    singles_.fill(job_, tile_.batch, single_axis_, tile_.singles);
    lanes_.fill(job_, tile_.batch, lane_axis_, tile_.lanes);
    visit();
    return sum_lanes(total_);
  }

  // The tile holds few of the boxes that get the gradient, and all of the others. Each sum has a fixed order.
  void backward() {
    by_target_ = job_.grad_target.data;
    const int axis = by_target_ ? 3 - job_.pred_axis : job_.pred_axis;
    const Range owners = axis == lane_axis_ ? tile_.lanes : tile_.singles;
    const Index numbers = (owners.end - owners.begin) * W;
    T* out = static_cast<T*>((by_target_ ? job_.grad_target : job_.grad_pred).data) +
             (tile_.batch * job_.shape[axis] + owners.begin) * W;
    if (axis == lane_axis_) {
      sink_ = Sink::lanes;
      lanes_.fill(job_, tile_.batch, axis, owners);
      memset(out, 0, numbers * sizeof(T));
      for (Index first = 0; first < tile_.singles.end; first += cpu::kTileSingles) {
        singles_.fill(job_, tile_.batch, single_axis_, {first, least(first + cpu::kTileSingles, tile_.singles.end)});
        for (int j = 0; j < lanes_.count; j += L) lane_sums_[j / L] = all<W>(V(0));
        visit();
        for (int j = 0; j < lanes_.count; j += L) {
          T sums[W * L];
          store_boxes(sums, lane_sums_[j / L]);
          for (Index k = 0, end = least(W * L, numbers - j * W); k < end; ++k) out[j * W + k] += sums[k];
        }
      }
    } else {
      sink_ = Sink::singles;
      singles_.fill(job_, tile_.batch, axis, owners);
      for (Index k = 0; k < numbers; ++k) single_sums_[k] = 0;
      for (Index first = 0; first < tile_.lanes.end; first += cpu::kTileLanes) {
        lanes_.fill(job_, tile_.batch, lane_axis_, {first, least(first + cpu::kTileLanes, tile_.lanes.end)});
        visit();
        close_single();
      }
      for (Index k = 0; k < numbers; ++k) out[k] = static_cast<T>(single_sums_[k]);
    }
  }

 private:
  enum class Sink { value, lanes, singles };

  struct Entry {
    int single, lane;
    V factor, upstream;
    Numbers<V, W> columns;
  };

  ROTLOSS_INLINE Index offset(const View& view, int single, int lane) const {
    return tile_.batch * view.stride[0] + (singles_.begin + single) * view.stride[single_axis_] +
           (lanes_.begin + lane) * view.stride[lane_axis_];
  }

  ROTLOSS_OUTLINE void visit() {
    const int count = lanes_.count;
    // A result that is mostly 0 starts as 0.
    if ((Sparse || job_.weight.data) && sink_ == Sink::value && !job_.reduce && lane_axis_ == 1) clear_columns();
    for (int i = 0; i < singles_.count; ++i) {
      if ((Sparse || job_.weight.data) && sink_ == Sink::value && !job_.reduce && lane_axis_ == 2) {
        clear(offset(job_.value, i, 0), count);
      }
      if constexpr (Sparse) {
        const auto one = repeat_lane<T>(singles_.bounds[i / L], i % L);
        for (int first = 0; first < count; first += 32 * L) {
          const Bounds<V>* many = lanes_.bounds + first / L;
          const int registers = static_cast<int>(least(32, (count - first + L - 1) / L));
          unsigned near = 0;
          for (int r = registers - 1; r >= 0; --r) near = 2 * near + V::any(may_meet(one, many[r]));
          for (; near; near &= near - 1) push(i, first + lowest_bit(near) * L);
        }
      } else {
        for (int j = 0; j < count; j += L) push(i, j);
      }
    }
    drain();
  }

  ROTLOSS_INLINE void clear(Index at, Index count) {
    const Index size = job_.value.storage == Storage::boolean ? 1 : sizeof(T);
    memset(static_cast<char*>(job_.value.data) + at * size, 0, count * size);
  }

  void clear_columns() {
    if (singles_.count == job_.shape[2]) return clear(offset(job_.value, 0, 0), Index{lanes_.count} * singles_.count);
    for (int j = 0; j < lanes_.count; ++j) clear(offset(job_.value, 0, j), singles_.count);
  }

  template <int Width>
  ROTLOSS_INLINE const T* read(Stage<T, Width>& stage, const View& view, int single, int lane) {
    return stage.read(view, offset(view, single, lane), view.stride[lane_axis_], least(lanes_.count - lane, L));
  }

  ROTLOSS_INLINE V read(const View& view, int single, int lane) {
    if (view.stride[lane_axis_] == 0 && view.storage == Storage::native) {
      return static_cast<const T*>(view.data)[offset(view, single, lane)];
    }
    return load(read(number_stage_, view, single, lane));
  }

  ROTLOSS_INLINE void push(int single, int lane) {
    const int k = queue_.count;
    Entry& entry = entries_[k];
    V weight = 1;
    queue_.columns[k] = &ones_;
    if (job_.weight.data && job_.weight.width > 1) {
      entry.columns = load_boxes<W>(read(column_stage_, job_.weight, single, lane));
      queue_.columns[k] = &entry.columns;
      weight = weight_of_columns<Shape>(entry.columns);
    } else if (job_.weight.data) {
      weight = read(job_.weight, single, lane);
    }
    if (lanes_.count - lane < L) weight = only(lane_numbers<T>() < lanes_.count - lane, weight);
    if (job_.weight.data && !V::any(weight != 0)) return;
    if (sink_ != Sink::value) {
      entry.upstream = read(job_.upstream, single, lane);
      if (!V::any(entry.upstream != 0)) return;
    }
    if (k == 0 || entries_[k - 1].single != single) {
      repeated_[k] = repeat_lane<T>(singles_.boxes[single / L], single % L);
      one_ = &repeated_[k];
    }
    const auto* many = &lanes_.boxes[lane / L];
    entry.single = single, entry.lane = lane, entry.factor = factor(weight, *one_, *many);
    queue_.pred[k] = lane_axis_ == job_.pred_axis ? many : one_;
    queue_.target[k] = lane_axis_ == job_.pred_axis ? one_ : many;
    if (++queue_.count == kSize) drain();
  }

  ROTLOSS_OUTLINE void drain() {
    evaluate_(queue_, job_.options);
    const V scale = job_.scale;
    for (int k = 0; k < queue_.count; ++k) {
      const Entry& entry = entries_[k];
      const auto& row = queue_.rows[k];
      if (sink_ == Sink::value) {
        write(entry, weighted(row.value, entry.factor));
        continue;
      }
      const auto g =
          times(weighted(by_target_ ? row.grad_target : row.grad_pred, entry.factor * scale), entry.upstream);
      if (sink_ == Sink::singles && entry.single != open_single_) {
        close_single();
        open_single_ = entry.single;
        lane_sums_[0] = g;
      } else {
        add(lane_sums_[sink_ == Sink::lanes ? entry.lane / L : 0], g);
      }
    }
    queue_.count = 0;
  }

  ROTLOSS_INLINE void write(const Entry& entry, V value) {
    if (job_.reduce) return (void)(total_ = total_ + value);
    const Index at = offset(job_.value, entry.single, entry.lane), count = least(lanes_.count - entry.lane, L);
    if (count == L && lane_axis_ == 2 && job_.value.storage == Storage::native) {
      store(static_cast<T*>(job_.value.data) + at, value);
    } else {
      T values[L];
      store(values, value);
      copy_out(job_.value, at, job_.value.stride[lane_axis_], values, count);
    }
  }

  // While singles get the gradient, lane_sums_[0] collects it for one of them.
  void close_single() {
    if (open_single_ < 0) return;
    for (int f = 0; f < W; ++f) single_sums_[open_single_ * W + f] += sum_lanes(lane_sums_[0][f]);
    open_single_ = -1;
  }

  const Job job_;
  const Evaluate<Shape, T> evaluate_;
  const cpu::Tile tile_;
  const int lane_axis_, single_axis_;
  Sink sink_ = Sink::value;
  bool by_target_ = false;
  int open_single_ = -1;
  const PreparedOf<Shape, V>* one_ = nullptr;
  V total_ = 0;
  const Numbers<V, W> ones_ = all<W>(V(1));
  Queue<Shape, T> queue_;
  Entry entries_[kSize];
  PreparedOf<Shape, V> repeated_[kSize];
  Stage<T, 1> number_stage_;
  Stage<T, W> column_stage_;
  Side<Shape, T, Sparse, cpu::kTileSingles> singles_;
  Side<Shape, T, Sparse, cpu::kTileLanes> lanes_;
  Numbers<V, W> lane_sums_[cpu::kTileLanes / L];
  double single_sums_[cpu::kTileSingles * W];
};

template <class Shape, class T, bool Sparse>
ROTLOSS_OUTLINE double run_pairs(const Job& job, Evaluate<Shape, T> evaluate, const cpu::Tile& tile) {
  Pairs<Shape, T, Sparse> pairs(job, evaluate, tile);
  if (job.value.data) return pairs.forward();
  pairs.backward();
  return 0;
}

}  // namespace rotloss::ROTLOSS_ISA
