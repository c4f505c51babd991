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

// d^T (Sp + St)^-1 d for the centre difference d. It is on JIoU's hot path, so its derivatives are written out: with
// v = (Sp + St)^-1 d they are 2 v by the centre, and -v^T dS v by a covariance.
template <class V, unsigned Wrt>
ROTLOSS_INLINE auto squared_separation(const Pair<V, Wrt>& q) {
  const V c = q.c.value, s = q.s.value, p1 = q.p1.value, p2 = q.p2.value, t1 = q.t1.value, t2 = q.t2.value;
  const V per_det = 1 / determinant(q).value;
  // The adjugate of each covariance times d, in that box's own frame.
  const V tx = t2 * t2 * q.x.value, ty = t1 * t1 * q.y.value;
  const V px = p2 * p2 * q.along.value, py = p1 * p1 * q.across.value;
  const V value = (fma(tx, q.x.value, ty * q.y.value) + fma(px, q.along.value, py * q.across.value)) * per_det;
  // v in the target's frame, and in the prediction's.
  const V vx = fma(c, px, fma(-s, py, tx)) * per_det, vy = fma(s, px, fma(c, py, ty)) * per_det;
  const V along = fma(c, tx, fma(s, ty, px)) * per_det, across = fma(-s, tx, fma(c, ty, py)) * per_det;
  return chain(value, vx + vx, q.x, vy + vy, q.y, (p2 * p2 - p1 * p1) * along * (across + across), q.turn,
               p1 * along * along * -2, q.p1, p2 * across * across * -2, q.p2, t1 * vx * vx * -2, q.t1,
               t2 * vy * vy * -2, q.t2);
}

}  // namespace rotloss::ROTLOSS_ISA
