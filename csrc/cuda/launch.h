// What every launcher needs: to name a kernel for NVRTC, and to launch it with arguments of the right types.
#pragma once

#include <algorithm>

#include "cuda/backend.h"
#include "cuda/plans.h"

namespace rotloss::cuda {

// Template arguments as C++ spells them. A type comes as its Tag.
constexpr TemplateArgument spelling(int number) { return {"", number}; }
constexpr TemplateArgument spelling(unsigned number) { return {"u", static_cast<int>(number)}; }
constexpr TemplateArgument spelling(Tag<float>) { return {"float"}; }
constexpr TemplateArgument spelling(Tag<double>) { return {"double"}; }
#define ROTLOSS_SPELL(name, Formula) \
  constexpr TemplateArgument spelling(Tag<Formula>) { return {"rotloss::device::" #Formula}; }
ROTLOSS_FORMULAS(ROTLOSS_SPELL)
#undef ROTLOSS_SPELL

// Kernels stride over their work by the grid's size, so a grid of this many blocks serves any amount of it.
constexpr Index kMostBlocks = 1 << 20;

// An instance of a kernel template in kernels/, whose parameters must have these types.
template <class... Parameters>
struct Kernel : CatalogueEntry {
  template <class... Arguments>
  Kernel(const char* file, const char* function, Arguments... arguments)
      : CatalogueEntry(file, function, {spelling(arguments)...}, {sizeof(Parameters)...}) {}

  void launch(Index blocks, int threads, Executor executor, const Parameters&... arguments) const {
    if (blocks == 0) return;
    const void* addresses[] = {&arguments...};
    const auto capped = static_cast<unsigned>(std::min(blocks, kMostBlocks));
    executor.device->launch(*this, capped, threads, executor.stream, addresses);
  }
};

// Calls visit(Tag<Formula>(), T()) for the job's formula and type.
template <class AnyJob, class Visitor>
void dispatch(const AnyJob& job, Visitor visit) {
  with_formula(job.formula, [&](auto tag) { job.is_double ? visit(tag, double()) : visit(tag, float()); });
}

// Enough whole warps for `work` items, up to kThreads.
inline int threads_for(Index work) {
  return kWarp * static_cast<int>(std::clamp<Index>(ceil_div(work, kWarp), 1, kThreads / kWarp));
}

// The most blocks that a job's kernel may have. In a reducing job, each needs a number of the workspace for its sum.
inline Index block_limit(const Job& job) {
  return job.reduce ? std::clamp<Index>(job.workspace.size, 1, 4096) : kMostBlocks;
}

// out[batch][i] = scale * the sum of parts[batch][..][i], for i below `size`. In sums.cpp.
template <class T>
void launch_total(const T* parts, Index batches, Index count, Index size, T scale, T* out, Executor);

}  // namespace rotloss::cuda
