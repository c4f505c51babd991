// Boxes as Gaussians, with S = R diag(w^2/4, h^2/4) R^T. Every form here is a sum of squares, so none cancels.
#pragma once

#include "geometry/pair.h"

namespace rotloss::ROTLOSS_ISA {

// |Sp + St| - 4 p1 p2 t1 t2, which is 0 for equal shapes.
template <class Q>
ROTLOSS_INLINE auto determinant_excess(const Q& q) {
  return square(q.p1 * q.p2 - q.t1 * q.t2) + square(q.c * (q.p1 * q.t2 - q.p2 * q.t1)) +
         square(q.s * (q.p1 * q.t1 - q.p2 * q.t2));
}

template <class Q>
ROTLOSS_INLINE auto side_product(const Q& q) {
  return (q.p1 * q.p2) * (q.t1 * q.t2 * 4);
}

// |Sp + St|
template <class Q>
ROTLOSS_INLINE auto determinant(const Q& q) {
  return determinant_excess(q) + side_product(q);
}

// d^T (Sp + St)^-1 d for the centre difference d.
template <class Q>
ROTLOSS_INLINE auto squared_separation(const Q& q) {
  return ((square(q.t2 * q.x) + square(q.t1 * q.y)) + (square(q.p2 * q.along) + square(q.p1 * q.across))) /
         determinant(q);
}

}  // namespace rotloss::ROTLOSS_ISA
