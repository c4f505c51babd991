// Every formula. The build lists the headers of formulas/ in formulas.h: smooth_l1.h defines SmoothL1, and so on.
#pragma once

#include "formulas.h"

namespace rotloss::ROTLOSS_ISA {

template <class Formula>
struct Tag {
  using Type = Formula;
};

// Calls visit(Tag<Formula>(), name) for each. A job's `formula` is a position in this order.
template <class Visitor>
void for_each_formula(Visitor visit) {
#define ROTLOSS_VISIT(name, Formula) visit(Tag<Formula>(), #name);
  ROTLOSS_FORMULAS(ROTLOSS_VISIT)
#undef ROTLOSS_VISIT
}

template <class Visitor>
void with_formula(int formula, Visitor visit) {
  for_each_formula([&](auto tag, const char*) {
    if (formula-- == 0) visit(tag);
  });
}

}  // namespace rotloss::ROTLOSS_ISA
