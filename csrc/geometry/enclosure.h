// What encloses two rectangles: the area of their convex hull, and its diameter.
#pragma once

#include "geometry/pair.h"

namespace rotloss::ROTLOSS_ISA {

// 1 where a is larger, 0 where b is, and 1/2 at a tie, which gives the symmetric subgradient.
template <class V>
ROTLOSS_INLINE V share(V a, V b) {
  return select(a > b, V(1), only(a == b, V(0.5)));
}

// With the angle between the boxes in [0, pi/2], the outward normals of their edges alternate: target 0, prediction 0,
// target 1, ... At each normal, the box that reaches further is on the hull. Its own edge there is a hull edge, and a
// bridge joins two corners wherever the lead changes from one normal to the next. The shoelace formula adds them up.
template <class V, unsigned Wrt>
ROTLOSS_INLINE auto hull_area(const Pair<V, Wrt>& q) {
  // A half turn and a mirror image bring the angle into that range.
  const V c_sign = flip(V(1), q.c.value), s_sign = flip(V(1), q.s.value), mirror = c_sign * s_sign;
  const auto c = q.c * c_sign, s = q.s * s_sign;
  const auto x = q.x, y = q.y * mirror;
  const auto along = q.along * c_sign, across = q.across * s_sign;

  const auto ux = q.p1 * c, uy = q.p1 * s;
  const auto vx = q.p2 * s, vy = q.p2 * c;
  // The prediction's corners; corner j lies between its normals j and j + 1.
  using Corner = decltype(x + ux - vx);
  const Corner ax[4] = {x + (ux - vx), x - (ux + vx), x - (ux - vx), x + (ux + vx)};
  const Corner ay[4] = {y + (uy + vy), y - (uy - vy), y - (uy + vy), y + (uy - vy)};
  const auto front = q.p1 + along, back = q.p1 - along;
  const auto left = q.p2 + across, right = q.p2 - across;

  // Does the target lead at its own normal j, and at the prediction's normal j?
  const V t1 = q.t1.value, t2 = q.t2.value;
  const V reach1 = t1 * c.value + t2 * s.value, reach2 = t1 * s.value + t2 * c.value;
  const V own[4] = {share(t1, ax[3].value), share(t2, ay[0].value), share(t1, -ax[1].value), share(t2, -ay[2].value)};
  const V other[4] = {share(reach1, front.value), share(reach2, left.value), share(reach1, back.value),
                      share(reach2, right.value)};

  const auto edges = q.t1 * q.t2 * ((own[0] + own[2]) + (own[1] + own[3])) +
                     q.p2 * (front * (1 - other[0]) + back * (1 - other[2])) +
                     q.p1 * (left * (1 - other[1]) + right * (1 - other[3]));
  // Bridges run from the target's corner j to the prediction's corners j - 1 and j. Gathered by the latter:
  V same[4], next[4];
  ROTLOSS_UNROLL
  for (int j = 0; j < 4; ++j) {
    same[j] = other[j] - own[(j + 1) % 4];
    next[j] = own[(j + 1) % 4] - other[(j + 1) % 4];
  }
  const auto by_t1 = ay[0] * (same[0] - next[0]) - ay[1] * (same[1] + next[1]) - ay[2] * (same[2] - next[2]) +
                     ay[3] * (same[3] + next[3]);
  const auto by_t2 = ax[0] * (same[0] + next[0]) + ax[1] * (same[1] - next[1]) - ax[2] * (same[2] + next[2]) -
                     ax[3] * (same[3] - next[3]);
  return edges + (q.t1 * by_t1 - q.t2 * by_t2) * 0.5;
}

// The squared largest distance between any two of the eight corners. Tied distances share the gradient.
template <class V, unsigned Wrt>
ROTLOSS_INLINE auto squared_diameter(const Pair<V, Wrt>& q) {
  const auto ux = q.p1 * q.c, uy = q.p1 * q.s;
  const auto vx = q.p2 * q.s, vy = q.p2 * q.c;
  const auto x1 = ux - vx, y1 = uy + vy, x2 = ux + vx, y2 = uy - vy;
  // From each corner of the prediction to the target's farthest one; then the two diagonals.
  const auto d0 = square(abs(q.x + x1) + q.t1) + square(abs(q.y + y1) + q.t2);
  const auto d1 = square(abs(q.x - x1) + q.t1) + square(abs(q.y - y1) + q.t2);
  const auto d2 = square(abs(q.x + x2) + q.t1) + square(abs(q.y + y2) + q.t2);
  const auto d3 = square(abs(q.x - x2) + q.t1) + square(abs(q.y - y2) + q.t2);
  const auto d4 = (square(q.p1) + square(q.p2)) * 4;
  const auto d5 = (square(q.t1) + square(q.t2)) * 4;
  const V all[6] = {d0.value, d1.value, d2.value, d3.value, d4.value, d5.value};
  const V largest = max(max(max(all[0], all[1]), max(all[2], all[3])), max(all[4], all[5]));
  V is[6], ties = 0;
  ROTLOSS_UNROLL
  for (int i = 0; i < 6; ++i) {
    is[i] = only(all[i] == largest, V(1));
    ties = ties + is[i];
  }
  return chain(largest, 1 / ties, chain(largest, is[0], d0, is[1], d1, is[2], d2, is[3], d3, is[4], d4, is[5], d5));
}

}  // namespace rotloss::ROTLOSS_ISA
