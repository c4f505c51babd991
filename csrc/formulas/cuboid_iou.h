// iou.h on volumes.
#pragma once

#include "formulas/iou.h"
#include "shapes/cuboids.h"

namespace rotloss::ROTLOSS_ISA {

struct CuboidIou : Iou {
  using Shape = Cuboids;
};

}  // namespace rotloss::ROTLOSS_ISA
