// Between views and a thread's registers.
#pragma once

#include "cuda/kernels/block.cuh"
#include "engine/storage.h"

namespace rotloss::cuda {

// Subnormal inputs count as 0, as they do on the CPU.
template <class T>
ROTLOSS_INLINE Real<T> flushed(T x) {
  constexpr T smallest = static_cast<T>(sizeof(T) == 4 ? 0x1p-126 : 0x1p-1022);
  return x * static_cast<T>(!(::fabs(x) < smallest));
}

template <int W, class T>
ROTLOSS_INLINE Numbers<Real<T>, W> read_box(const T* from) {
  Numbers<Real<T>, W> box;
  ROTLOSS_UNROLL
  for (int i = 0; i < W; ++i) box[i] = flushed(from[i]);
  return box;
}

template <int W, class T>
ROTLOSS_INLINE Numbers<Real<T>, W> read_box(const View& view, Index offset) {
  Numbers<Real<T>, W> box;
  if (sizeof(T) == 4 && view.storage != Storage::native) {
    const Half* from = static_cast<const Half*>(view.data) + offset;
    ROTLOSS_UNROLL
    for (int i = 0; i < W; ++i) {
      const Half half = i < view.width ? from[i * view.column] : 0;
      box[i] = view.storage == Storage::float16 ? to_float<Storage::float16>(half)
                                                : flushed<T>(to_float<Storage::bfloat16>(half));
    }
  } else if (W > 1 && (view.column != 1 || view.width != W)) {
    const T* from = static_cast<const T*>(view.data) + offset;
    ROTLOSS_UNROLL
    for (int i = 0; i < W; ++i) box[i] = flushed(i < view.width ? from[i * view.column] : 0);
  } else {
    box = read_box<W>(static_cast<const T*>(view.data) + offset);
  }
  return box;
}

template <class T>
ROTLOSS_INLINE Real<T> read_number(const View& view, Index offset) {
  return read_box<1, T>(view, offset)[0];
}

template <class T>
ROTLOSS_INLINE void write_gradient(const View& view, Index offset, T x) {
  if (sizeof(T) == 8 || view.storage == Storage::native) {
    static_cast<T*>(view.data)[offset] = x;
  } else {
    static_cast<Half*>(view.data)[offset] =
        view.storage == Storage::float16 ? from_float<Storage::float16>(x) : from_float<Storage::bfloat16>(x);
  }
}

template <class Formula, class T>
using ValueOf = std::conditional_t<Formula::kBoolean, bool, T>;

template <class Formula, class T>
ROTLOSS_INLINE void write_value(const View& view, Index offset, T x) {
  static_cast<ValueOf<Formula, T>*>(view.data)[offset] = Formula::kBoolean ? x > 0 : x;
}

// A pair's weight, and those of its numbers. The view is present.
template <class Shape, class T>
ROTLOSS_INLINE Real<T> read_weight(const View& view, Index offset, Numbers<Real<T>, Shape::kWidth>& column_weights) {
  if (view.width == 1) return read_number<T>(view, offset);
  column_weights = read_box<Shape::kWidth, T>(view, offset);
  return weight_of_columns<Shape>(column_weights);
}

}  // namespace rotloss::cuda
