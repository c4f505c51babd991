// Between views and small arrays of native numbers. What is strided, of another type, or too short to fill its last
// register passes through the cache here; anything else is used where it lies.
#pragma once

#include "cpu/memory.h"
#include "engine/storage.h"

namespace rotloss::ROTLOSS_ISA {

// The most rows that are staged at once.
constexpr int kStaged = 128;

template <int W, class Element>
ROTLOSS_INLINE void gather(Element* to, const Element* from, const View& view, Index stride, Index count) {
  if (view.width == W && (W == 1 || view.column == 1)) {
    if (stride == W) return (void)memcpy(to, from, count * W * sizeof *to);
    // One move of eight numbers beats several. The excess lies within the rows that follow, on both sides.
    Index i = 0;
    if (W > 4 && stride >= 8 - W) {
      ROTLOSS_UNROLL
      for (; i < count - 1; ++i) memcpy(to + i * W, from + i * stride, 8 * sizeof *to);
    }
    for (; i < count; ++i) memcpy(to + i * W, from + i * stride, W * sizeof *to);
    return;
  }
  for (int k = 0; k < W; ++k) {
    for (Index i = 0; i < count; ++i) to[i * W + k] = k < view.width ? from[i * stride + k * view.column] : 0;
  }
}

// Copies `count` rows that lie `stride` apart.
template <int W, class T>
ROTLOSS_OUTLINE void copy_rows(T* to, const View& view, Index offset, Index stride, Index count) {
  if (view.storage == Storage::native)
    return gather<W>(to, static_cast<const T*>(view.data) + offset, view, stride, count);
  if constexpr (sizeof(T) == 4) {
    Half packed[kStaged * W];
    const Half* from = static_cast<const Half*>(view.data) + offset;
    if (stride != W || view.width != W || (W > 1 && view.column != 1)) {
      gather<W>(packed, from, view, stride, count);
      from = packed;
    }
    if (view.storage == Storage::float16) {
      for (Index i = 0; i < count * W; ++i) to[i] = widen<Storage::float16>(from[i]);
    } else {
      for (Index i = 0; i < count * W; ++i) to[i] = widen<Storage::bfloat16>(from[i]);
    }
  }
}

template <class T>
ROTLOSS_OUTLINE void copy_out(const View& view, Index offset, Index stride, const T* from, Index count) {
  if (view.storage == Storage::native) {
    T* to = static_cast<T*>(view.data) + offset;
    if (stride == 1) return (void)memcpy(to, from, count * sizeof(T));
    for (Index i = 0; i < count; ++i) to[i * stride] = from[i];
  } else if (view.storage == Storage::boolean) {
    bool* __restrict to = static_cast<bool*>(view.data) + offset;
    for (Index i = 0; i < count; ++i) to[i * stride] = from[i] > 0;
  } else if constexpr (sizeof(T) == 4) {  // only gradients, which are contiguous
    Half* __restrict to = static_cast<Half*>(view.data) + offset;
    if (view.storage == Storage::float16) {
      for (Index i = 0; i < count; ++i) to[i] = narrow<Storage::float16>(from[i]);
    } else {
      for (Index i = 0; i < count; ++i) to[i] = narrow<Storage::bfloat16>(from[i]);
    }
  }
}

// Room for the rows of one operand. It gives them as whole registers, padded with zeros.
template <class T, int W>
class Stage {
  static constexpr int L = Real<T>::kLanes;

 public:
  // Rows that lie `stride` apart.
  ROTLOSS_INLINE const T* read(const View& view, Index offset, Index stride, Index count) {
    if (in_place(view, count) && stride == W && view.width == W && (W == 1 || view.column == 1)) {
      return static_cast<const T*>(view.data) + offset;
    }
    copy_rows<W>(room_, view, offset, stride, count);
    return pad(count);
  }

  // Rows that are counted through all three dimensions.
  ROTLOSS_INLINE const T* read(const View& view, const Index (&shape)[3], Index first, Index count) {
    return view.flat ? read(view, first * view.stride[2], view.stride[2], count)
                     : read_lines(view, shape, first, count);
  }

  // Where to put contiguous rows, before `write` is called with the same arguments.
  ROTLOSS_INLINE T* place(const View& view, Index first, Index count) {
    return view.data && in_place(view, count) ? static_cast<T*>(view.data) + first * W : room_;
  }
  ROTLOSS_INLINE void write(const View& view, Index first, Index count) const {
    if (view.data && !in_place(view, count)) copy_out(view, first * W, 1, room_, count * W);
  }

 private:
  static ROTLOSS_INLINE bool in_place(const View& view, Index count) {
    return view.storage == Storage::native && count % L == 0;
  }

  ROTLOSS_OUTLINE const T* read_lines(const View& view, const Index (&shape)[3], Index first, Index count) {
    for (Index done = 0, part; done < count; done += part) {
      part = least(count - done, shape[2] - (first + done) % shape[2]);
      copy_rows<W>(room_ + done * W, view, offset_of(view, shape, first + done), view.stride[2], part);
    }
    return pad(count);
  }

  ROTLOSS_INLINE const T* pad(Index count) {
    ROTLOSS_UNROLL
    for (int k = 0; k < W; ++k) store(room_ + count * W + k * L, Real<T>(0));
    return room_;
  }

  alignas(64) T room_[(kStaged + L) * W];
};

}  // namespace rotloss::ROTLOSS_ISA
