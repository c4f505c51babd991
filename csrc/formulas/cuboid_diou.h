// diou.h on volumes.
#pragma once

#include "formulas/diou.h"
#include "shapes/cuboids.h"

namespace rotloss::ROTLOSS_ISA {

struct CuboidDiou : Diou {
  using Shape = Cuboids;
};

}  // namespace rotloss::ROTLOSS_ISA
