// The loop that evaluates a formula on the CPU. It takes a line: a run of pairs whose numbers are native and
// contiguous. The launchers in rows.h and pairs.h only cut their work into lines, so they are compiled once for each
// shape, however many formulas there are.
#pragma once

#include "cpu/memory.h"

namespace rotloss::ROTLOSS_ISA {

template <class T>
constexpr bool kHasTandem = ROTLOSS_TANDEM && sizeof(T) == 4;

// A tandem doubles a loop's code, and a loop that outgrows the processor's cache of decoded instructions takes nearly
// twice the time. On AVX2, whose 16 registers cause spills, the longer gradients would outgrow it. A cuboid's gradient
// by its target is too rare to be worth the code on any instruction set.
template <class Formula, unsigned Wrt, class T>
constexpr bool uses_tandem() {
  const bool cuboid = Formula::Shape::kWidth > 5;
  const bool too_long = ROTLOSS_BYTES == 32 && Wrt != kNoGrad && (cuboid || Formula::kLong);
  return kHasTandem<T> && !too_long && !(cuboid && Wrt & kGradTarget);
}

template <class Shape, class T>
struct Line {
  using V = Real<T>;

  // The boxes come in one of two forms, and the other pointer is null.
  struct Boxes {
    const T* numbers;                      // box after box
    const PreparedOf<Shape, V>* prepared;  // register after register
    Index step;                            // through `prepared`: 1, or 0 to use its first register for the whole line
  };
  // Both pointers are null if the gradient is not wanted.
  struct Gradient {
    T* numbers;                       // it is written here, box after box
    Numbers<V, Shape::kWidth>* sums;  // or added here, register after register
    Index step;                       // through `sums`: 1, or 0 to add the whole line to its first register
  };

  Index count;
  Boxes pred, target;
  const T *weight, *column_weights, *upstream;  // any of these may be null, and so may `value`
  T* value;
  Gradient grad_pred, grad_target;
  // For add_listed_gradients in bundles.h: the first pair of each register that needs evaluating, ascending.
  const int *starts, *starts_end;
};

template <class Shape, class T>
using Evaluate = double (*)(const Line<Shape, T>&, const Job&);

template <class Formula, unsigned Wrt, class T>
struct Evaluator {
  using Shape = typename Formula::Shape;
  using Given = Line<Shape, T>;
  static constexpr bool kInTandem = uses_tandem<Formula, Wrt, T>();
  using V = Real<T, kInTandem>;
  using Prepared = PreparedOf<Shape, V>;
  static constexpr int W = Shape::kWidth, L = V::kLanes, kRegisterLanes = Real<T>::kLanes;

  // Returns the sum of the values.
  static double run(const Given& given, const Job& job) {
    const Given line = given;  // a copy, which the stores below cannot alias
    const auto options = unpack<Formula, T>(job.options);
    const V scale = job.scale;
    V sum = 0;
    for (Index i = 0; i < line.count; i += L) {
      const Index remaining = line.count - i;
      auto column_weights = filled<W>(V(1));
      V weight = 1;
      if (line.weight) {
        weight = load<kInTandem>(line.weight + i, remaining);
      } else if (line.column_weights) {
        column_weights = load_boxes<W, kInTandem>(line.column_weights + i * W, remaining);
        weight = weight_of_columns<Shape>(column_weights);
      } else if (remaining < L) {
        weight = only(lane_numbers<T, kInTandem>() < remaining, weight);
      }
      Evaluation<V, W> result = {0, filled<W>(V(0)), filled<W>(V(0))};
      if (V::any(weight != 0)) {  // in a dense head most weights are 0
        result = evaluate_weighted<Formula, Wrt>(read(line.pred, i, remaining), read(line.target, i, remaining), weight,
                                                 column_weights, options, scale);
        sum = sum + result.value;
        if (Wrt != kNoGrad && line.upstream) {
          const V upstream = load<kInTandem>(line.upstream + i, remaining);
          result = {result.value, times_or_zero(result.grad_pred, upstream),
                    times_or_zero(result.grad_target, upstream)};
        }
      }
      if (line.value) store(line.value + i, result.value, remaining);
      if constexpr (Wrt & kGradPred) write(line.grad_pred, i, remaining, result.grad_pred);
      if constexpr (Wrt & kGradTarget) write(line.grad_target, i, remaining, result.grad_target);
    }
    return job.reduce ? sum_lanes(sum) : 0;
  }

  static ROTLOSS_INLINE Prepared read(const typename Given::Boxes& boxes, Index i, Index remaining) {
    if (boxes.numbers) return Shape::prepare(load_boxes<W, kInTandem>(boxes.numbers + i * W, remaining));
    const auto* first = boxes.prepared + std::size_t(i) / kRegisterLanes * boxes.step;
    if constexpr (kInTandem) {
      return join<Prepared, Real<T>>(*first, first[remaining > kRegisterLanes ? boxes.step : 0]);
    } else {
      return *first;
    }
  }

  static ROTLOSS_INLINE void write(const typename Given::Gradient& to, Index i, Index remaining,
                                   const Numbers<V, W>& gradient) {
    if (to.numbers) return store_boxes(to.numbers + i * W, gradient, remaining);
    if (!to.sums) return;
    auto* first = to.sums + std::size_t(i) / kRegisterLanes * to.step;
    add(*first, tandem_part<0>(gradient));
    if constexpr (kInTandem) add(first[to.step], tandem_part<1>(gradient));
  }
};

template <class Formula, class T>
Evaluate<typename Formula::Shape, T> evaluator(const Job& job) {
  if constexpr (!Formula::kBoolean) {
    if (job.grad_target.data) return Evaluator<Formula, kGradBoth, T>::run;
    // The instruction sets without a tandem run on few machines, so they do without a loop for this case.
    constexpr unsigned by_pred = ROTLOSS_TANDEM ? kGradPred : kGradBoth;
    if (job.grad_pred.data) return Evaluator<Formula, by_pred, T>::run;
  }
  return Evaluator<Formula, kNoGrad, T>::run;
}

}  // namespace rotloss::ROTLOSS_ISA
