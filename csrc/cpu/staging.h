// Between views and small arrays of native numbers. An operand that is strided or of another type is copied into a
// buffer that fits the cache. Any other is used where it lies.
#pragma once

#include "cpu/memory.h"
#include "engine/storage.h"

namespace rotloss::ROTLOSS_ISA {

// The most rows that are staged at once.
template <class T>
constexpr int kStaged = cpu::most_inner_boxes(sizeof(T));

template <int W, class Element>
ROTLOSS_INLINE void gather(Element* __restrict to, const Element* from, const View& view, Index stride, Index count) {
  if (view.width == W && (W == 1 || view.column == 1)) {
    if (stride == W) return (void)memcpy(to, from, count * W * sizeof *to);
    if (W == 1 && stride == 0) {
      for (Index i = 0; i < count; ++i) to[i] = *from;
      return;
    }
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
    Half packed[kStaged<T> * W];
    const Half* from = static_cast<const Half*>(view.data) + offset;
    if (stride != W || view.width != W || (W > 1 && view.column != 1)) {
      gather<W>(packed, from, view, stride, count);
      from = packed;
    }
    if (view.storage == Storage::float16) {
      Index i = 0;
#ifdef __F16C__
      for (; i + 8 <= count * W; i += 8)
        _mm256_storeu_ps(to + i, _mm256_cvtph_ps(_mm_loadu_si128((const __m128i*)(from + i))));
#endif
      for (; i < count * W; ++i) to[i] = to_float<Storage::float16>(from[i]);
    } else {
      for (Index i = 0; i < count * W; ++i) to[i] = to_float<Storage::bfloat16>(from[i]);
    }
  }
}

// Writes `count` native numbers into a view, `stride` apart and in its type.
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
      Index i = 0;
#ifdef __F16C__
      for (; i + 8 <= count; i += 8)
        _mm_storeu_si128((__m128i*)(to + i), _mm256_cvtps_ph(_mm256_loadu_ps(from + i), _MM_FROUND_TO_NEAREST_INT));
#endif
      for (; i < count; ++i) to[i] = from_float<Storage::float16>(from[i]);
    } else {
      for (Index i = 0; i < count; ++i) to[i] = from_float<Storage::bfloat16>(from[i]);
    }
  }
}

// The buffer for one operand. `read` and `destination` give null for an operand that is absent.
template <class T, int W>
struct StagingBuffer {
  alignas(64) T numbers[kStaged<T> * W];

  static ROTLOSS_INLINE bool needs_no_copy(const View& view, Index stride) {
    return view.storage == Storage::native && stride == W && view.width == W && (W == 1 || view.column == 1);
  }

  // Gives `count` rows that lie `stride` apart, as contiguous native numbers.
  ROTLOSS_INLINE const T* read(const View& view, Index offset, Index stride, Index count) {
    if (needs_no_copy(view, stride)) return static_cast<const T*>(view.data) + offset;
    copy_rows<W>(numbers, view, offset, stride, count);
    return numbers;
  }

  // The same for rows that are counted through all three dimensions.
  ROTLOSS_INLINE const T* read(const View& view, const Index (&shape)[3], Index first, Index count) {
    if (!view.data) return nullptr;
    if (view.flat) return read(view, first * view.stride[2], view.stride[2], count);
    for (Index done = 0, part; done < count; done += part) {
      part = smaller(count - done, shape[2] - (first + done) % shape[2]);
      copy_rows<W>(numbers + done * W, view, offset_of(view, shape, first + done), view.stride[2], part);
    }
    return numbers;
  }

  // Where to put a result's rows, before `write` is called.
  ROTLOSS_INLINE T* destination(const View& view, Index first) {
    return !view.data ? nullptr : view.storage == Storage::native ? static_cast<T*>(view.data) + first * W : numbers;
  }
  ROTLOSS_INLINE void write(const View& view, Index first, Index count) const {
    if (view.data && view.storage != Storage::native) copy_out(view, first * W, 1, numbers, count * W);
  }
};

}  // namespace rotloss::ROTLOSS_ISA
