// overlap.h on volumes.
#pragma once

#include "formulas/overlap.h"
#include "shapes/cuboids.h"

namespace rotloss::ROTLOSS_ISA {

struct CuboidOverlap : Overlap {
  using Shape = Cuboids;
};

}  // namespace rotloss::ROTLOSS_ISA
