// Launches a formula on rows of pairs, and the scaling of their early gradients.
#include "cuda/launch.h"

namespace rotloss::cuda {
namespace {

template <class Formula, unsigned Wrt, int TeamSize, class T>
const Kernel<Job, OptionsOf<Formula, T>, Index, T> kRows("rows.cuh", "rows_kernel", Tag<Formula>(), Wrt, TeamSize,
                                                         Tag<T>());
template <int Width, class T>
const Kernel<Job, Index> kScale("rows.cuh", "scale_kernel", Width, Tag<T>());

// A warp to a pair repeats the work around the formula's long sum 32 times. That pays while a thread to a pair would
// leave most of the GPU idle.
constexpr Index kLeastSharedCost = 4, kMostSharedRows = 8192;

// `TeamSize` threads share each pair.
template <class Formula, int TeamSize, class T>
void launch_rows(const Job& job, Executor executor) {
  auto* kernel = &kRows<Formula, kNoGrad, TeamSize, T>;
  if constexpr (!Formula::kBoolean) {
    if (job.grad_pred.data) kernel = &kRows<Formula, kGradPred, TeamSize, T>;
    if (job.grad_target.data) kernel = &kRows<Formula, kGradBoth, TeamSize, T>;
  }
  const Index rows = pair_count(job),
              blocks = std::clamp<Index>(ceil_div(rows * TeamSize, kThreads), 1, block_limit(job));
  const auto scale = static_cast<T>(job.scale);
  kernel->launch(blocks, kThreads, executor, job, unpack<Formula, T>(job.options), rows, scale);
  if (job.reduce && blocks > 1) {
    launch_total(static_cast<const T*>(job.workspace.data), 1, blocks, 1, scale, static_cast<T*>(job.value.data),
                 executor);
  }
}

}  // namespace

void Backend::rows(const Job& job, Executor executor) {
  dispatch(job, [&](auto tag, auto zero) {
    using Formula = typename decltype(tag)::Type;
    if constexpr (Formula::kShareable) {
      if (job.cost >= kLeastSharedCost && pair_count(job) <= kMostSharedRows) {
        return launch_rows<Formula, kWarp, decltype(zero)>(job, executor);
      }
    }
    launch_rows<Formula, 1, decltype(zero)>(job, executor);
  });
}

void Backend::scale(const Job& job, Executor executor) {
  const Index rows = pair_count(job), blocks = std::min<Index>(ceil_div(rows, kThreads), 2048);
  dispatch(job, [&](auto tag, auto zero) {
    kScale<decltype(tag)::Type::Shape::kWidth, decltype(zero)>.launch(blocks, kThreads, executor, job, rows);
  });
}

}  // namespace rotloss::cuda
