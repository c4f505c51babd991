// Between float32 and the 16-bit types, rounding to nearest even. No branch, so that loops over them vectorise, and no
// subnormal float32 on the way, so that flushing those changes nothing.
#pragma once

#include "engine/jobs.h"
#include "math/register.h"

namespace rotloss::ROTLOSS_ISA {

using Half = std::uint16_t;

template <class To, class From>
ROTLOSS_INLINE To same_bits(From from) {
  To to;
  native::reinterpret(to, from);
  return to;
}

ROTLOSS_INLINE std::uint32_t choose_bits(bool first, std::uint32_t a, std::uint32_t b) {
  return b ^ ((a ^ b) & (0u - first));
}

template <Storage Kind>
ROTLOSS_INLINE float to_float(Half half) {
  const std::uint32_t bits = half;
  if constexpr (Kind == Storage::bfloat16) return same_bits<float>(bits << 16);
  const std::int32_t magnitude = bits & 0x7FFF;
  const std::uint32_t normal = (magnitude << 13) + choose_bits(magnitude >= 0x7C00, 224 << 23, 112 << 23);
  const auto subnormal = same_bits<std::uint32_t>(static_cast<float>(magnitude) * 0x1p-24f);
  return same_bits<float>(choose_bits(magnitude < 0x400, subnormal, normal) | (bits & 0x8000) << 16);
}

template <Storage Kind>
ROTLOSS_INLINE Half from_float(float x) {
  const auto bits = same_bits<std::uint32_t>(x);
  const std::int32_t magnitude = bits & 0x7FFFFFFF;
  const bool is_nan = magnitude > 0x7F800000;
  if constexpr (Kind == Storage::bfloat16) return choose_bits(is_nan, 0x7FC0, (bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
  const std::uint32_t normal = (magnitude + (0xFFF - (112u << 23)) + (magnitude >> 13 & 1)) >> 13;
  const std::uint32_t subnormal = same_bits<std::uint32_t>(same_bits<float>(magnitude) + 0.5f) - 0x3F000000;
  const std::uint32_t finite = choose_bits(magnitude < 0x38800000, subnormal, normal);
  return choose_bits(magnitude >= 0x47800000, choose_bits(is_nan, 0x7E00, 0x7C00), finite) | (bits >> 16 & 0x8000);
}

// Where row `row` of a view begins, counting rows through all three dimensions.
ROTLOSS_INLINE Index offset_of(const View& view, const Index (&shape)[3], Index row) {
  if (view.flat) return row * view.stride[2];
  const Index matrix_row = row / shape[2], batch = matrix_row / shape[1];
  return batch * view.stride[0] + (matrix_row - batch * shape[1]) * view.stride[1] +
         (row - matrix_row * shape[2]) * view.stride[2];
}

}  // namespace rotloss::ROTLOSS_ISA
