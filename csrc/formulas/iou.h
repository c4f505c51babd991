// A loss on the exact IoU.
#pragma once

#include "geometry/intersection.h"
#include "shapes/rectangles.h"

namespace rotloss::ROTLOSS_ISA {

ROTLOSS_CHOICE(IouMode, linear, log, square)

struct Iou : On<Rectangles> {
  template <class T>
  struct Options {
    IouMode mode;

    template <class Visitor>
    void each(Visitor option) {
      option("mode", mode);
    }
  };

  template <class Q, class T>
  static ROTLOSS_INLINE auto value(const Q& q, const Options<T>& options) {
    const auto iou = overlap(q, false);
    auto f = variable<1>(iou.value);
    if (options.mode == IouMode::linear) f = 1 - f;
    if (options.mode == IouMode::log) f = 0 - log(at_least(f, 1e-6));
    if (options.mode == IouMode::square) f = 1 - square(f);
    return chain(f.value, f.partials[0], iou);
  }
};

}  // namespace rotloss::ROTLOSS_ISA
