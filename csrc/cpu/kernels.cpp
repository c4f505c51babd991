// Compiled once for each instruction set, with ROTLOSS_ISA set to its name.
#include "cpu/loss.h"
#include "cpu/nms_tree.h"
#include "cpu/pairwise.h"
#include "cpu/polar.h"

#define ROTLOSS_QUOTE(name) #name
#define ROTLOSS_NAME(name) ROTLOSS_QUOTE(name)

namespace rotloss::ROTLOSS_ISA {

template <class T>
constexpr cpu::Kernels<T> kKernels = {loss_rows<T>,    scale_rows<T>,       polar_rows<T>,
                                      overlap_tile<T>, overlap_gradient<T>, nms_group<T>};

extern const cpu::InstructionSet instruction_set = {ROTLOSS_NAME(ROTLOSS_ISA), kKernels<float>, kKernels<double>};

}  // namespace rotloss::ROTLOSS_ISA
