// Two boxes as every geometric formula sees them: differences taken first, and lengths in a unit near the longest
// side. That keeps float32 accurate for thin boxes and map coordinates, and leaves no absolute epsilon.
#pragma once

#include "engine/formula.h"

namespace rotloss::ROTLOSS_ISA {

// The variables of a pair: centre difference, angle difference, half sides, and the target's own angle.
enum : unsigned { kDx = 1, kDy = 2, kTurn = 4, kP1 = 8, kP2 = 16, kT1 = 32, kT2 = 64, kHeading = 128 };

// Those that the gradient by each box needs.
template <unsigned Wrt>
constexpr unsigned kVariables = (Wrt & kGradPred ? kDx | kDy | kTurn | kP1 | kP2 : 0) |
                                (Wrt & kGradTarget ? kDx | kDy | kTurn | kT1 | kT2 | kHeading : 0);

// An ellipse or a Gaussian needs a width. Its half sides count as at least these shares of the longest half side and
// of the distance between the centres, and at least kSmallestUnit, which keeps every formula within float32's range.
constexpr double kThinnest = 1e-7, kThinnestOfDistance = 1e-9, kSmallestUnit = 1e-20;

template <class V>
struct Rectangle {
  V x, y, w, h, angle;
  Direction<V> axis;
};

// The direction of a's angle less b's. Products of the axes would round away a small difference, on which thin boxes
// depend, so that comes from a series; parallel boxes get exactly (1, 0).
template <class V>
ROTLOSS_INLINE Direction<V> direction_between(const Rectangle<V>& a, const Rectangle<V>& b) {
  const V turn = a.angle - b.angle, z = turn * turn;
  const auto small = z < (V::kIsFloat32 ? V(0x1p-6) : V(0x1p-16));
  const V cos = fma(z, fma(z, V(1.0 / 24), V(-0.5)), V(1)),
          sin = fma(z * turn, fma(z, V(1.0 / 120), V(-1.0 / 6)), turn);
  return {select(small, cos, fma(a.axis.cos, b.axis.cos, a.axis.sin * b.axis.sin)),
          select(small, sin, fma(a.axis.sin, b.axis.cos, -(a.axis.cos * b.axis.sin)))};
}

template <class V, unsigned Wrt>
struct Pair {
  using Plain = V;
  template <unsigned Of>
  using Number = Dual<V, Of & Wrt>;

  V unit;                  // the length that counts as 1, a power of two
  typename V::Mask empty;  // has either box a side of 0?
  Number<kP1> p1;          // half sides of the prediction
  Number<kP2> p2;
  Number<kT1> t1;  // half sides of the target
  Number<kT2> t2;
  Number<kTurn> turn;  // the prediction's angle less the target's; only its partials are meaningful
  Number<kTurn> c, s;
  Number<kHeading> heading;  // the target's angle; only its partials are meaningful
  Direction<V> target_axis;
  Number<kDx> dx;  // the prediction's centre less the target's
  Number<kDy> dy;
  Number<kDx | kDy | kHeading> x, y;                   // the same along the target's axes
  Number<kDx | kDy | kHeading | kTurn> along, across;  // and along the prediction's

  ROTLOSS_INLINE Pair(const Rectangle<V>& pred, const Rectangle<V>& target, bool widen) {
    const Direction<V> between = direction_between(pred, target), axis = target.axis;
    const V x_gap = pred.x - target.x, y_gap = pred.y - target.y;
    const V sides[4] = {abs(pred.w), abs(pred.h), abs(target.w), abs(target.h)};
    const V longest = max(max(sides[0], sides[1]), max(sides[2], sides[3])) * 0.5;
    const V by_distance = max(max(abs(x_gap), abs(y_gap)) * kThinnestOfDistance, V(kSmallestUnit));
    const V least = max(longest * kThinnest, by_distance);
    unit = floor_power_of_two(max(longest, by_distance));
    inverse_ = invert_power_of_two(unit);
    empty = min(min(sides[0], sides[1]), min(sides[2], sides[3])) == 0;

    const V half = inverse_ * 0.5, thinnest = least * inverse_;
    const V given[4] = {pred.w, pred.h, target.w, target.h};
    V halves[4];
    ROTLOSS_UNROLL
    for (int i = 0; i < 4; ++i) {
      const V side = sides[i] * half;
      halves[i] = widen ? max(side, thinnest) : side;
      side_slopes_[i] = only(side > (widen ? thinnest : V(0)), flip(half, given[i]));
    }
    p1 = variable<kP1 & Wrt>(halves[0]);
    p2 = variable<kP2 & Wrt>(halves[1]);
    t1 = variable<kT1 & Wrt>(halves[2]);
    t2 = variable<kT2 & Wrt>(halves[3]);

    turn = variable<kTurn & Wrt>(V(0));
    c = chain(between.cos, -between.sin, turn);
    s = chain(between.sin, between.cos, turn);
    heading = variable<kHeading & Wrt>(V(0));
    target_axis = axis;
    dx = variable<kDx & Wrt>(x_gap * inverse_);
    dy = variable<kDy & Wrt>(y_gap * inverse_);
    const V u = fma(axis.cos, dx.value, axis.sin * dy.value), v = fma(axis.cos, dy.value, -(axis.sin * dx.value));
    x = chain(u, axis.cos, dx, axis.sin, dy, v, heading);
    y = chain(v, -axis.sin, dx, axis.cos, dy, -u, heading);
    along = c * x + s * y;
    across = c * y - s * x;
  }

  // The gradient of f with respect to the five numbers of each box.
  template <unsigned Of>
  ROTLOSS_INLINE Numbers<V, 5> grad_pred(const Dual<V, Of>& f) const {
    return {f.template partial<kDx>() * inverse_, f.template partial<kDy>() * inverse_,
            f.template partial<kP1>() * side_slopes_[0], f.template partial<kP2>() * side_slopes_[1],
            f.template partial<kTurn>()};
  }
  template <unsigned Of>
  ROTLOSS_INLINE Numbers<V, 5> grad_target(const Dual<V, Of>& f) const {
    return {-(f.template partial<kDx>() * inverse_), -(f.template partial<kDy>() * inverse_),
            f.template partial<kT1>() * side_slopes_[2], f.template partial<kT2>() * side_slopes_[3],
            f.template partial<kHeading>() - f.template partial<kTurn>()};
  }

 private:
  V inverse_, side_slopes_[4];
};

}  // namespace rotloss::ROTLOSS_ISA
