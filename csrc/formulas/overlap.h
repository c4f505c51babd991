// The exact IoU, or IoF: the shared part of the first box alone.
#pragma once

#include "geometry/intersection.h"
#include "shapes/rectangles.h"

namespace rotloss::ROTLOSS_ISA {

ROTLOSS_CHOICE(OverlapMode, iou, iof)

struct Overlap : On<Rectangles> {
  static constexpr bool kZeroApart = true, kSuppresses = true;

  template <class T>
  struct Options {
    OverlapMode mode;

    template <class Visitor>
    void each(Visitor option) {
      option("mode", mode);
    }
  };

  template <class Q, class T>
  static ROTLOSS_INLINE auto value(const Q& q, const Options<T>& options) {
    return overlap(q, options.mode == OverlapMode::iof);
  }
};

}  // namespace rotloss::ROTLOSS_ISA
