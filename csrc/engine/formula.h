// What a formula may state, and the rules that all formulas share: weights, unused pairs and non-finite boxes.
//
// A shape, such as Rectangles, says what a box is. It has:
//   kWidth                  how many numbers a box has
//   kColumnWeights          does it apply a weight for each of those itself?
//   kHasBounds              does geometry/bounds.h apply to it?
//   Prepared, prepare       a box after all the work that needs no other box. Its `angle` is finite only if the box is
//   evaluate<Formula, Wrt>  the formula's value and gradients for two prepared boxes
#pragma once

#include "engine/options.h"
#include "math/dual.h"

namespace rotloss::ROTLOSS_ISA {

// The values of `Wrt`, which says with respect to which boxes a formula is differentiated.
enum : unsigned { kNoGrad = 0, kGradPred = 1, kGradTarget = 2, kGradBoth = 3 };

// The numbers of a box, or of a gradient by one. On the CPU each is a register, with a box in each lane.
template <class V, int Width>
struct Numbers {
  V at[Width];

  ROTLOSS_INLINE V& operator[](int i) { return at[i]; }
  ROTLOSS_INLINE const V& operator[](int i) const { return at[i]; }
};

// What a formula gives for a pair.
template <class V, int Width>
struct Evaluation {
  V value;
  Numbers<V, Width> grad_pred, grad_target;
};

template <class Shape, class V>
using PreparedOf = typename Shape::template Prepared<V>;

// The threads that share one pair's work: here just one. A GPU has a larger team for the formulas with `kShareable`.
struct Alone {
  static constexpr int kSize = 1;

  static ROTLOSS_INLINE int member() { return 0; }
  template <class V>
  static ROTLOSS_INLINE V sum(V x) {
    return x;
  }
};

// What a formula inherits, and may restate.
template <class Boxes>
struct On {
  using Shape = Boxes;
  template <class T>
  using Options = NoOptions;
  // If not 0, the first operand has only this many of a box's numbers, and the rest are 0.
  static constexpr int kPredWidth = 0;
  // Keep every side above 0? An ellipse or a Gaussian needs a width.
  static constexpr bool kWiden = false;
  // Is the value 0 unless the boxes' bounds may meet? A matrix then skips the other pairs.
  static constexpr bool kZeroApart = false;
  // Is the value true or false, with no gradient?
  static constexpr bool kBoolean = false;
  // Does NMS use it?
  static constexpr bool kSuppresses = false;
  // Does `value` take a team as its third argument, and share a long sum among its members?
  static constexpr bool kShareable = false;
  // Is it more code than the exact IoU? Then AVX2 uses no tandem for its gradient; see cpu/line.h.
  static constexpr bool kLong = false;

  // The time that a pair takes, where a closed form takes 1.
  template <class Options>
  static Index cost(const Options&) {
    return 1;
  }
};

template <class Formula>
constexpr int kPredWidthOf = Formula::kPredWidth ? Formula::kPredWidth : Formula::Shape::kWidth;

// x for a finite box, and NaN otherwise.
template <class V, int Width>
ROTLOSS_INLINE V nan_unless_finite(V x, const Numbers<V, Width>& box) {
  ROTLOSS_UNROLL
  for (int i = 0; i < Width; ++i) x = fma(box[i], V(0), x);
  return x;
}

// A product in which 0 beats NaN and infinity, so that a pair that is not used adds nothing.
template <class V>
ROTLOSS_INLINE V times_or_zero(V a, V b) {
  return only((a != 0) & (b != 0), a * b);
}

// A pair's one weight, where the caller gave a weight for each column of a box: their mean. A shape with
// `kColumnWeights` applies them itself, and gets 1 unless all are 0.
template <class Shape, class V>
ROTLOSS_INLINE V weight_of_columns(const Numbers<V, Shape::kWidth>& column_weights) {
  V sum = 0;
  ROTLOSS_UNROLL
  for (int i = 0; i < Shape::kWidth; ++i)
    sum = sum + (Shape::kColumnWeights ? abs(column_weights[i]) : column_weights[i]);
  return Shape::kColumnWeights ? only(sum != 0, V(1)) : sum / Shape::kWidth;
}

template <class V, int Width>
ROTLOSS_INLINE Numbers<V, Width> scaled_where(typename V::Mask used, Numbers<V, Width> gradient, V factor) {
  ROTLOSS_UNROLL
  for (int i = 0; i < Width; ++i) gradient[i] = only(used, gradient[i] * factor);
  return gradient;
}

// A weight of 0 gives zeros, and otherwise a box that is not finite gives NaN. `scale` multiplies the gradients only.
template <class Formula, unsigned Wrt, class V, class Prepared, int Width, class Options>
ROTLOSS_INLINE Evaluation<V, Width> evaluate_weighted(const Prepared& pred, const Prepared& target, V weight,
                                                      const Numbers<V, Width>& column_weights, const Options& options,
                                                      V scale) {
  const auto used = weight != 0;
  const V factor = fma(pred.angle, V(0), fma(target.angle, V(0), weight));
  const auto result = Formula::Shape::template evaluate<Formula, Wrt, V>(pred, target, column_weights, options);
  return {only(used, result.value * factor), scaled_where(used, result.grad_pred, factor * scale),
          scaled_where(used, result.grad_target, factor * scale)};
}

template <class V, int Width>
ROTLOSS_INLINE Numbers<V, Width> times_or_zero(Numbers<V, Width> gradient, V upstream) {
  ROTLOSS_UNROLL
  for (int i = 0; i < Width; ++i) gradient[i] = times_or_zero(gradient[i], upstream);
  return gradient;
}

template <class V, int Width>
ROTLOSS_INLINE void add(Numbers<V, Width>& sum, const Numbers<V, Width>& term) {
  ROTLOSS_UNROLL
  for (int i = 0; i < Width; ++i) sum[i] = sum[i] + term[i];
}

template <int Width, class V>
ROTLOSS_INLINE Numbers<V, Width> filled(V x) {
  Numbers<V, Width> numbers;
  ROTLOSS_UNROLL
  for (int i = 0; i < Width; ++i) numbers[i] = x;
  return numbers;
}

template <class Formula, class V, class Prepared, class Options>
ROTLOSS_INLINE V unweighted_value(const Prepared& pred, const Prepared& target, const Options& options) {
  return evaluate_weighted<Formula, kNoGrad>(pred, target, V(1), filled<Formula::Shape::kWidth>(V(1)), options, V(1))
      .value;
}

// The rule of NMS: does a kept box remove a worse one with which it has this overlap?
template <class V>
ROTLOSS_INLINE auto suppresses(V overlap, V threshold) {
  return overlap > threshold;
}

}  // namespace rotloss::ROTLOSS_ISA
