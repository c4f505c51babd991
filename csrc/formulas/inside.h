// Is a point inside a box, or on its outline? The point comes as a box with no sides.
#pragma once

#include "shapes/rectangles.h"

namespace rotloss::ROTLOSS_ISA {

struct Inside : On<Rectangles> {
  static constexpr int kPredWidth = 2;
  static constexpr bool kZeroApart = true, kBoolean = true;

  template <class V, unsigned Wrt>
  static ROTLOSS_INLINE auto value(const Pair<V, Wrt>& q, NoOptions) {
    // A right angle is rounded, and must not tip the outline's points out. An angle of 0 is exact.
    const V slack =
        only(q.target_axis.sin != 0, abs(q.dx.value) + abs(q.dy.value)) * (V::kIsFloat32 ? V(0x1p-22) : V(0x1p-51));
    return variable<0>(only((abs(q.x.value) - q.t1.value <= slack) & (abs(q.y.value) - q.t2.value <= slack), V(1)));
  }
};

}  // namespace rotloss::ROTLOSS_ISA
