// Losses on the exact IoU of the rectangles.
#pragma once

#include "geometry/enclosure.h"
#include "geometry/intersection.h"

namespace rotloss::ROTLOSS_ISA {

// Options: mode (0 linear, 1 log, 2 square, 3 the IoU itself, 4 the IoF itself).
struct Iou {
  static constexpr bool kWiden = false;

  template <class V, unsigned Wrt, class T>
  static ROTLOSS_INLINE auto value(const Pair<V, Wrt>& q, const T* options) {
    const auto iou = overlap(q, options[0] == 4);
    auto f = variable<1>(iou.value);
    if (options[0] == 0) f = 1 - f;
    if (options[0] == 1) f = 0 - log(at_least(f, 1e-6));
    if (options[0] == 2) f = 1 - square(f);
    return chain(f.value, f.partials[0], iou);
  }
};

// Rezatofighi et al., CVPR 2019, with the convex hull as the enclosing shape.
struct Giou {
  static constexpr bool kWiden = false;

  template <class V, unsigned Wrt, class T>
  static ROTLOSS_INLINE auto value(const Pair<V, Wrt>& q, const T*) {
    const auto shared = intersection_area(q);
    const auto whole = union_area(q, shared);
    auto hull = hull_area(q);
    hull.value = max(hull.value, whole.value);  // only rounding can make it less
    return (1 - ratio_or_zero(shared, whole)) + (1 - ratio_or_zero(whole, hull));
  }
};

// Zheng et al., AAAI 2020, with the diameter of the two boxes in place of an upright box's diagonal.
struct Diou {
  static constexpr bool kWiden = false;

  template <class V, unsigned Wrt, class T>
  static ROTLOSS_INLINE auto value(const Pair<V, Wrt>& q, const T*) {
    return (1 - overlap(q, false)) + ratio_or_zero(square(q.dx) + square(q.dy), squared_diameter(q));
  }
};

}  // namespace rotloss::ROTLOSS_ISA
