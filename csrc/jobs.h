// What a back end is asked to do: plain pointers and sizes, validated and allocated by the caller.
// A box is five consecutive numbers (cx, cy, w, h, angle). T is float or double.
#pragma once

#include <cstdint>

// Every pairwise loss, as X(name that Python uses, struct in losses/).
#define ROTLOSS_LOSSES(X)                 \
  X(jiou, Geometric<Jiou>)                \
  X(jiou_sampled, Geometric<SampledJiou>) \
  X(gwd, Geometric<Gwd>)                  \
  X(kld, Geometric<Kld>)                  \
  X(probiou, Geometric<ProbIou>)          \
  X(kfiou, Geometric<Kfiou>)              \
  X(iou, Geometric<Iou>)                  \
  X(giou, Geometric<Giou>)                \
  X(diou, Geometric<Diou>)                \
  X(smooth_l1, SmoothL1)

namespace rotloss {

using Index = std::int64_t;

#define ROTLOSS_ENUMERATOR(name, ...) name,
enum class LossId { ROTLOSS_LOSSES(ROTLOSS_ENUMERATOR) };
#undef ROTLOSS_ENUMERATOR

constexpr int kMaxOptions = 6;

template <class T>
struct LossJob {
  LossId loss;
  T options[kMaxOptions];
  Index rows;
  const T* pred;       // (rows, 5)
  const T* target;     // (rows, 5)
  const T* weight;     // (rows, weight_columns)
  int weight_columns;  // 0, 1 or 5
  bool reduce;         // sum the rows?
  double scale;        // multiplies the sum and the gradients; 1 unless `reduce`
  T* value;            // (rows), or one number if `reduce`
  T* grad_pred;        // (rows, 5), or null for no gradients
  T* grad_target;      // (rows, 5), or null; needs grad_pred
};

template <class T>
struct PolarJob {
  Index rows, samples;
  const T* boxes;       // (rows, 5)
  const T* directions;  // (2, samples): cosines, then sines
  const T* upstream;    // (rows, samples) for the backward pass, or null for the forward pass
  T* out;               // forward: radii (rows, samples); backward: gradient (rows, 5)
};

enum class Pass { forward, grad_a, grad_b };

template <class T>
struct PairwiseJob {
  Pass pass;
  bool over_a;  // divide by the area of `a` instead of the union?
  Index batches, n, m;
  const T* a;         // (batches, n, 5)
  const T* b;         // (batches, m, 5)
  const T* upstream;  // (batches, n, m) with the strides below; null in the forward pass
  Index batch_stride, a_stride, b_stride;
  T* out;  // (batches, n, m), or the shape of `a` or of `b`
};

template <class T>
struct NmsJob {
  Index rows;
  const T* boxes;       // (rows, 5)
  const Index* labels;  // (rows), or null
  T threshold;
};

}  // namespace rotloss
