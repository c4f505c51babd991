// The exact area that two rectangles share, without building their intersection polygon. In B's frame
//
//   area(A and B) = the integral around A's outline of clamp(x, B's x range) d clamp(y, B's y range),
//
// which is continuous in the inputs, so coincident edges are no special case.
#pragma once

#include "geometry/pair.h"

namespace rotloss::ROTLOSS_ISA {

// B's extent, measured from A's centre so that a small A keeps its precision inside a large B.
template <class V>
struct Window {
  V left, right, bottom, top;
};

template <class V>
struct ClippedEdge {
  V integral;  // this edge's share of the area
  V length;    // of its part inside B
  V moment;    // that length times twice the part's offset from the middle of the edge
};

// The edge (x, y) + t (dx, dy) for |t| <= half. per_x and per_y are 1/dx and 1/dy.
template <class V>
ROTLOSS_INLINE ClippedEdge<V> clip_edge(const Window<V>& b, V x, V y, V dx, V dy, V per_x, V per_y, V half) {
  const V at_bottom = (b.bottom - y) * per_y, at_top = (b.top - y) * per_y;
  const V start = clamp(min(at_bottom, at_top), -half, half), stop = clamp(max(at_bottom, at_top), -half, half);
  const V at_left = (b.left - x) * per_x, at_right = (b.right - x) * per_x;
  const V enter = clamp(min(at_left, at_right), start, stop), leave = clamp(max(at_left, at_right), start, stop);
  const auto rightwards = per_x > 0;
  const V length = leave - enter;
  const V outside =
      fma(enter - start, select(rightwards, b.left, b.right), (stop - leave) * select(rightwards, b.right, b.left));
  return {dy * fma(length, fma(dx * 0.5, enter + leave, x), outside), length, length * (enter + leave)};
}

// The shared area, and its derivatives by A's place in B's frame, angle and half sides.
template <class V>
struct Clip {
  V area, by_x, by_y, by_angle, by_a1, by_a2;
};

constexpr double kParallel = 1e-20;

// An edge that is parallel to one of B's is clipped as if it were tilted by `tilt`.
template <class V>
ROTLOSS_INLINE Clip<V> clip_outline(const Window<V>& b, V c, V s, V a1, V a2, V tilt) {
  const V per_c = 1 / select(abs(c) < kParallel, tilt, c), per_s = 1 / select(abs(s) < kParallel, tilt, s);
  const auto front = clip_edge(b, a1 * c, a1 * s, -s, c, -per_s, per_c, a2);
  const auto left = clip_edge(b, -(a2 * s), a2 * c, -c, -s, -per_c, -per_s, a1);
  const auto back = clip_edge(b, -(a1 * c), -(a1 * s), s, -c, per_s, -per_c, a2);
  const auto right = clip_edge(b, a2 * s, -(a2 * c), c, s, per_c, per_s, a1);
  // An edge changes the area by its outward speed, integrated over its part inside B.
  const V forwards = front.length - back.length, sideways = left.length - right.length;
  return {(front.integral + back.integral) + (left.integral + right.integral),
          c * forwards - s * sideways,
          s * forwards + c * sideways,
          ((front.moment + back.moment) + (left.moment + right.moment)) * -0.5,
          front.length + back.length,
          left.length + right.length};
}

// A has its centre at (x, y) and its axis along (c, s) in B's frame.
template <bool Grad, class V>
ROTLOSS_INLINE Clip<V> clip(V x, V y, V c, V s, V a1, V a2, V b1, V b2) {
  const Window<V> b = {-b1 - x, b1 - x, -b2 - y, b2 - y};
  Clip<V> one = clip_outline(b, c, s, a1, a2, V(kParallel));
  // The area has a kink where edges coincide. The mean over both tilts is its symmetric subgradient.
  if (Grad && V::any(min(abs(c), abs(s)) < kParallel)) {
    const Clip<V> other = clip_outline(b, c, s, a1, a2, V(-kParallel));
    one = {one.area,
           (one.by_x + other.by_x) * 0.5,
           (one.by_y + other.by_y) * 0.5,
           (one.by_angle + other.by_angle) * 0.5,
           (one.by_a1 + other.by_a1) * 0.5,
           (one.by_a2 + other.by_a2) * 0.5};
  }
  return one;
}

template <class V, unsigned Wrt>
ROTLOSS_INLINE auto intersection_size(const Pair<V, Wrt>& q) {
  const V c = q.c.value, s = q.s.value, p1 = q.p1.value, p2 = q.p2.value, t1 = q.t1.value, t2 = q.t2.value;
  const auto pred = clip<Wrt != 0>(q.x.value, q.y.value, c, s, p1, p2, t1, t2);
  // The target's sides move the target's edges, so their derivatives come from clipping the other way round.
  Clip<V> target = {};
  if constexpr (Wrt & kT1) target = clip<true>(-q.along.value, -q.across.value, c, -s, t1, t2, p1, p2);

  // A separating axis makes the area exactly 0, where the integral would leave rounding noise.
  const V cc = abs(c), ss = abs(s);
  const V gap =
      max(max(abs(q.x.value) - t1 - fma(p1, cc, p2 * ss), abs(q.y.value) - t2 - fma(p1, ss, p2 * cc)),
          max(abs(q.along.value) - p1 - fma(t1, cc, t2 * ss), abs(q.across.value) - p2 - fma(t1, ss, t2 * cc)));
  const V area = only(gap < 0, clamp(pred.area, V(0), min(p1 * p2, t1 * t2) * 4));
  const auto shared = chain(area, pred.by_x, q.x, pred.by_y, q.y, pred.by_angle, q.turn, pred.by_a1, q.p1, pred.by_a2,
                            q.p2, target.by_a1, q.t1, target.by_a2, q.t2);
  return chain(area, only(area > 0, V(1)), shared);
}

template <class V, unsigned Wrt>
ROTLOSS_INLINE auto pred_size(const Pair<V, Wrt>& q) {
  return q.p1 * q.p2 * 4;
}

template <class V, unsigned Wrt>
ROTLOSS_INLINE auto target_size(const Pair<V, Wrt>& q) {
  return q.t1 * q.t2 * 4;
}

// IoU, or the shared part of the prediction's own size.
template <class Q>
ROTLOSS_INLINE auto overlap(const Q& q, bool over_pred) {
  const auto shared = intersection_size(q);
  const auto own = pred_size(q);
  auto whole = (own + target_size(q)) - shared;
  if (over_pred) whole = chain(own.value, 1, own, 0, whole);
  return ratio_or_zero(shared, whole);
}

}  // namespace rotloss::ROTLOSS_ISA
