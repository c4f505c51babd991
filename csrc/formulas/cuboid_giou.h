// giou.h on volumes.
#pragma once

#include "formulas/giou.h"
#include "shapes/cuboids.h"

namespace rotloss::ROTLOSS_ISA {

struct CuboidGiou : Giou {
  using Shape = Cuboids;
};

}  // namespace rotloss::ROTLOSS_ISA
