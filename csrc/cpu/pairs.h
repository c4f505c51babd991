// The launcher for a matrix of pairs, tile by tile. A tile's boxes are prepared once, on the stack. Each outer box then
// makes one line of pairs with all the inner boxes. Backward evaluates the pairs again, and so stores nothing.
#pragma once

#include "cpu/line.h"
#include "cpu/staging.h"
#include "geometry/bounds.h"

namespace rotloss::ROTLOSS_ISA {

// The edges of boxes' upright bounds, which take fewer instructions to compare than their centres and half sides.
template <class V>
struct Edges {
  V left, right, bottom, top;

  static ROTLOSS_INLINE Edges of(const Bounds<V>& b) {
    return {b.x - b.reach_x, b.x + b.reach_x, b.y - b.reach_y, b.y + b.reach_y};
  }
  // False for a box that is not finite.
  ROTLOSS_INLINE auto apart_from(const Edges& other) const {
    return ((right < other.left) | (left > other.right)) | ((top < other.bottom) | (bottom > other.top));
  }
};

// Prepares some rows along one of a job's dimensions, and finds their edges unless `edges` is null.
template <class Shape, class T>
ROTLOSS_OUTLINE void prepare_rows(const Job& job, Index batch, int axis, Range rows, PreparedOf<Shape, Real<T>>* boxes,
                                  Edges<Real<T>>* edges) {
  constexpr int W = Shape::kWidth, L = Real<T>::kLanes;
  const View& view = axis == job.pred_axis ? job.pred : job.target;
  const Index count = rows.end - rows.begin;
  StagingBuffer<T, W> stage;
  const T* from = stage.read(view, batch * view.stride[0] + rows.begin * view.stride[axis], view.stride[axis], count);
  for (Index i = 0; i < count; i += L) {
    const auto box = Shape::prepare(load_boxes<W>(from + i * W, count - i));
    *boxes++ = box;
    if constexpr (Shape::kHasBounds) {
      if (edges) *edges++ = Edges<Real<T>>::of(bounds_of(box));
    }
  }
}

// A tile's inner boxes, or its outer ones. Only a launcher that culls needs their edges.
template <class Shape, class T, bool Culled, int Most>
struct TileBoxes {
  using V = Real<T>;
  static constexpr int L = V::kLanes;

  PreparedOf<Shape, V> boxes[Most / L];
  Edges<V> edges[Culled ? Most / L : 1];
  Index begin;
  int count;

  ROTLOSS_INLINE void fill(const Job& job, Index batch, int axis, Range rows) {
    begin = rows.begin, count = static_cast<int>(rows.end - rows.begin);
    prepare_rows<Shape, T>(job, batch, axis, rows, boxes, Culled ? edges : nullptr);
  }

  // Compares one box, repeated in all lanes, with these. Calls each(register, its lanes that are surely apart) for
  // every register, and then near(register) for each that has any other lane. One loop that did both would be slower,
  // since its loads would wait for the stores of `near`.
  template <class Each, class Near>
  ROTLOSS_INLINE void compare(const Edges<V>& one, Each each, Near near) const {
    for (unsigned first = 0, registers = (count + L - 1) / L; first < registers; first += 32) {
      unsigned bits = 0;
      for (std::size_t i = smaller(first + 32, registers); i-- > first;) {
        const unsigned apart = V::lane_bits(one.apart_from(edges[i]));
        bits += bits + (apart < (1u << L) - 1);
        each(i, apart);
      }
      for (; bits; bits &= bits - 1) near(first + lowest_bit(bits));
    }
  }
};

// With `Culled` it runs only backward, skips the registers whose boxes are all apart, and needs add_listed_gradients of
// bundles.h as its `evaluate`. The forward pass that culls is in culled_matrix.h.
template <class Shape, class T, bool Culled>
class TileLauncher {
  using V = Real<T>;
  static constexpr int W = Shape::kWidth, L = V::kLanes, kMostInner = cpu::most_inner_boxes(sizeof(T));
  static_assert(kMostInner <= kStaged<T>);

 public:
  TileLauncher(const Job& job, Evaluate<Shape, T> evaluate, const cpu::Tile& tile)
      : job_(job), evaluate_(evaluate), tile_(tile), inner_axis_(tile.inner_axis), outer_axis_(3 - tile.inner_axis) {
    (inner_axis_ == job.pred_axis ? line_.pred : line_.target) = {nullptr, inner_.boxes, 1};
    (inner_axis_ == job.pred_axis ? line_.target : line_.pred) = {nullptr, &current_outer_, 0};
  }

  // Returns the sum of the values.
  double forward() {
    outer_.fill(job_, tile_.batch, outer_axis_, tile_.outer);
    inner_.fill(job_, tile_.batch, inner_axis_, tile_.inner);
    const View& out = job_.value;
    const bool writes_directly = inner_axis_ == 2 && out.storage == Storage::native;
    double sum = 0;
    for (int i = 0; i < outer_.count; ++i) {
      const Index at = offset(out, i);
      point_line_at(i);
      line_.value = job_.reduce ? nullptr : writes_directly ? static_cast<T*>(out.data) + at : values_;
      sum += evaluate_(line_, job_);
      if (line_.value == values_) copy_out(out, at, out.stride[inner_axis_], values_, inner_.count);
    }
    return sum;
  }

  // The tile holds some of the boxes that get the gradient, the owners, and all of the other set. Each sum has a fixed
  // order.
  void backward() {
    const bool by_target = job_.grad_target.data;
    const int axis = by_target ? 3 - job_.pred_axis : job_.pred_axis;
    const Range owners = axis == inner_axis_ ? tile_.inner : tile_.outer;
    const Index numbers = (owners.end - owners.begin) * W;
    T* out = static_cast<T*>((by_target ? job_.grad_target : job_.grad_pred).data) +
             (tile_.batch * job_.shape[axis] + owners.begin) * W;
    memset(out, 0, numbers * sizeof(T));
    (by_target ? line_.grad_target : line_.grad_pred) = {nullptr, sums_, axis == inner_axis_};
    if (axis == inner_axis_) {
      inner_.fill(job_, tile_.batch, axis, owners);
      for (Index first = 0; first < tile_.outer.end && !must_stop(*tile_.watch); first += cpu::kMostOuterBoxes) {
        outer_.fill(job_, tile_.batch, outer_axis_, {first, smaller(first + cpu::kMostOuterBoxes, tile_.outer.end)});
        for (int j = 0; j < inner_.count + L; j += L) sums_[j / L] = filled<W>(V(0));
        for (int i = 0; i < outer_.count; ++i) {
          if (point_line_at(i)) evaluate_(line_, job_);
        }
        for (int j = 0; j < inner_.count; j += L) {
          add(sums_[j / L], load_boxes<W>(out + j * W, inner_.count - j));
          store_boxes(out + j * W, sums_[j / L], inner_.count - j);
        }
      }
      return;
    }
    outer_.fill(job_, tile_.batch, axis, owners);
    for (Index first = 0; first < tile_.inner.end && !must_stop(*tile_.watch); first += kMostInner) {
      inner_.fill(job_, tile_.batch, inner_axis_, {first, smaller(first + kMostInner, tile_.inner.end)});
      for (int i = 0; i < outer_.count; ++i) {
        if (!point_line_at(i)) continue;
        sums_[0] = filled<W>(V(0));
        evaluate_(line_, job_);
        for (int f = 0; f < W; ++f) out[i * W + f] += static_cast<T>(sum_lanes(sums_[0][f]));
      }
    }
  }

 private:
  // Where the line of an outer box begins in a view.
  ROTLOSS_INLINE Index offset(const View& view, int outer) const {
    return tile_.batch * view.stride[0] + (outer_.begin + outer) * view.stride[outer_axis_] +
           inner_.begin * view.stride[inner_axis_];
  }

  // Points the line at one of the outer boxes. Returns false if culling leaves nothing to evaluate.
  ROTLOSS_INLINE bool point_line_at(int outer) {
    if constexpr (Culled) {
      const auto one = repeat_lane<T>(outer_.edges[outer / L], outer % L);
      int* end = starts_;
      inner_.compare(one, [](std::size_t, unsigned) {}, [&](unsigned i) { *end++ = i * L; });
      if (end == starts_) return false;
      line_.starts = starts_, line_.starts_end = end;
    }
    line_.count = inner_.count;
    current_outer_ = repeat_lane<T>(outer_.boxes[outer / L], outer % L);
    if (job_.weight.data && job_.weight.width > 1) line_.column_weights = read(column_weights_, job_.weight, outer);
    if (job_.weight.data && job_.weight.width == 1) line_.weight = read(weights_, job_.weight, outer);
    if (job_.upstream.data) line_.upstream = read(upstream_, job_.upstream, outer);
    return true;
  }

  template <int Width>
  ROTLOSS_INLINE const T* read(StagingBuffer<T, Width>& stage, const View& view, int outer) {
    const Index at = offset(view, outer), stride = view.stride[inner_axis_];
    if (stage.needs_no_copy(view, stride)) return static_cast<const T*>(view.data) + at;
    if constexpr (Culled) {  // only what is evaluated
      for (const int* j = line_.starts; j < line_.starts_end; ++j) {
        const Index count = smaller(inner_.count - *j, L);
        copy_rows<Width>(stage.numbers + *j * Width, view, at + *j * stride, stride, count);
      }
    } else {
      copy_rows<Width>(stage.numbers, view, at, stride, inner_.count);
    }
    return stage.numbers;
  }

  const Job& job_;
  const Evaluate<Shape, T> evaluate_;
  const cpu::Tile tile_;
  const int inner_axis_, outer_axis_;
  Line<Shape, T> line_ = {};
  PreparedOf<Shape, V> current_outer_;
  TileBoxes<Shape, T, Culled, cpu::kMostOuterBoxes> outer_;
  TileBoxes<Shape, T, Culled, kMostInner> inner_;
  int starts_[kMostInner / L + 1];
  T values_[kMostInner];
  Numbers<V, W> sums_[kMostInner / L + 1];  // a tandem may add zeros to one more register
  StagingBuffer<T, 1> weights_, upstream_;
  StagingBuffer<T, W> column_weights_;
};

template <class Shape, class T, bool Culled>
ROTLOSS_OUTLINE double run_pairs(const Job& job, Evaluate<Shape, T> evaluate, const cpu::Tile& tile) {
  TileLauncher<Shape, T, Culled> pairs(job, evaluate, tile);
  if constexpr (!Culled) {
    if (job.value.data) return pairs.forward();
  }
  pairs.backward();
  return 0;
}

}  // namespace rotloss::ROTLOSS_ISA
