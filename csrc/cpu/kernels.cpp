// Compiled once for each instruction set, with ROTLOSS_ISA set to its name.
#include "cpu/culled_matrix.h"
#include "cpu/nms_tree.h"
#include "cpu/pairs.h"
#include "cpu/polar.h"
#include "cpu/rows.h"
#include "cpu/search.h"
#include "cpu/votes.h"
#include "engine/registry.h"

#define ROTLOSS_QUOTE(name) #name
#define ROTLOSS_NAME(name) ROTLOSS_QUOTE(name)

namespace rotloss::ROTLOSS_ISA {

template <class T>
double rows(const Job& job, Range range) {
  double sum = 0;
  with_formula(job.formula, [&](auto tag) {
    using Formula = typename decltype(tag)::Type;
    sum = run_rows<typename Formula::Shape, T>(job, evaluator<Formula, T>(job), range);
  });
  return sum;
}

template <class T>
double pairs(const Job& job, const cpu::Tile& tile) {
  double sum = 0;
  with_formula(job.formula, [&](auto tag) {
    using Formula = typename decltype(tag)::Type;
    using Shape = typename Formula::Shape;
    if constexpr (Formula::kZeroApart) {
      if (job.value.data && !job.reduce && !job.weight.data) {
        return run_culled_matrix<Shape, T>(job, evaluate_bundles<Formula, T>, tile);
      }
    }
    if constexpr (Formula::kZeroApart && !Formula::kBoolean) {
      if (!job.value.data && job.upstream.data && !job.weight.data) {
        const auto evaluate = job.grad_target.data ? add_listed_gradients<Formula, kGradTarget, T>
                                                   : add_listed_gradients<Formula, kGradPred, T>;
        return (void)run_pairs<Shape, T, true>(job, evaluate, tile);
      }
    }
    sum = run_pairs<Shape, T, false>(job, evaluator<Formula, T>(job), tile);
  });
  return sum;
}

template <class T>
void scale(const Job& job, Range range) {
  with_formula(job.formula, [&](auto tag) { scale_rows<decltype(tag)::Type::Shape::kWidth, T>(job, range); });
}

template <class T>
cpu::NmsKernel nms(int formula) {
  cpu::NmsKernel kernel = {};
  with_formula(formula, [&](auto tag) {
    using Formula = typename decltype(tag)::Type;
    if constexpr (Formula::kSuppresses) kernel = Suppression<Formula, T>::kernel();
  });
  return kernel;
}

template <class T>
cpu::SearchKernel search(int formula) {
  cpu::SearchKernel kernel = {};
  with_formula(formula, [&](auto tag) {
    using Formula = typename decltype(tag)::Type;
    if constexpr (Formula::kZeroApart) kernel = Search<Formula, T>::kernel();
  });
  return kernel;
}

template <class T>
constexpr cpu::Kernels kKernels = {rows<T>,       pairs<T>, scale<T>,      polar_directions<T>,
                                   polar_rows<T>, nms<T>,   cast_votes<T>, search<T>};

extern const cpu::InstructionSet instruction_set = {ROTLOSS_NAME(ROTLOSS_ISA), kKernels<float>, kKernels<double>};

}  // namespace rotloss::ROTLOSS_ISA
