// JIoU: the IoU of the two inscribed ellipses laid on one centre (BWP-Det, equations 11 and 12), and a centre term.
#pragma once

#include "shapes/rectangles.h"
#include "terms/jiou.h"

namespace rotloss::ROTLOSS_ISA {

// The limit of infinitely many samples. Mapping the target to the unit circle turns the prediction into an ellipse
// with half axes major >= minor, whose intersection with the circle is four sectors.
struct Jiou : On<Rectangles> {
  static constexpr bool kWiden = true;

  template <class T>
  using Options = JiouOptions<T>;

  template <class V, unsigned Wrt, class T>
  static ROTLOSS_INLINE auto value(const Pair<V, Wrt>& q, const Options<T>& options) {
    const V c = q.c.value, s = q.s.value;
    // The map is [[c a, -s b], [s e, c d]].
    const V a = q.p1.value / q.t1.value, b = q.p2.value / q.t1.value;
    const V e = q.p1.value / q.t2.value, d = q.p2.value / q.t2.value;
    const V c_plus = c * (a + d), c_minus = c * (a - d), s_plus = s * (e + b), s_minus = s * (e - b);
    const V sum = sqrt(fma(c_plus, c_plus, s_plus * s_plus)), spread = sqrt(fma(c_minus, c_minus, s_minus * s_minus));
    const V det = a * d, major = (sum + spread) * 0.5, minor = det / major;
    const V u2 = max((major - 1) * (major + 1), V(0)), v2 = max((1 - minor) * (1 + minor), V(0));
    const V u = sqrt(u2), v = sqrt(v2);
    // Half of each area: the circle's is pi/2.
    const V sector = det * first_quadrant_angle(v, u);
    const V shared = first_quadrant_angle(minor * u, major * v) + sector;
    const V total = (1 + det) * (kPi / 2), whole = total - shared;

    // d shared = sector d(ln det) - det u v / (u^2 + v^2) d(ln(major / minor)). Unlike the derivative through u and v,
    // this stays finite where they vanish.
    const V j = shared / whole, per_whole = 1 / whole;
    const V by_det = (sector * (1 + j) - j * det * (kPi / 2)) * per_whole;
    const V by_shape =
        -(det * per_whole) * (1 + j) * (u * v * reciprocal_or_zero(u2 + v2)) * reciprocal_or_zero(sum * spread);
    const V straight = by_shape * (c_plus * c_minus), crossed = by_shape * (s_plus * s_minus);
    const V by_turn = by_shape * ((e - a) * (e + a) - (d - b) * (d + b)) * (2 * c * s);
    const auto ratio = chain(j, by_turn, q.turn,                                   //
                             (by_det + (straight + crossed)) / q.p1.value, q.p1,   //
                             (by_det - (straight + crossed)) / q.p2.value, q.p2,   //
                             (-by_det - (straight - crossed)) / q.t1.value, q.t1,  //
                             (-by_det + (straight - crossed)) / q.t2.value, q.t2);
    return jiou_from_ratio(q, ratio, options);
  }
};

}  // namespace rotloss::ROTLOSS_ISA
