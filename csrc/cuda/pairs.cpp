// Launches a formula on a matrix of pairs. kernels/pairs.cuh tells how the threads share them.
#include "cuda/launch.h"

namespace rotloss::cuda {
namespace {

template <class Formula, unsigned Wrt, class T>
const Kernel<Job, OptionsOf<Formula, T>, PairsPlan, T> kPairs("pairs.cuh", "pairs_kernel", Tag<Formula>(), Wrt,
                                                              Tag<T>());

// Enough to keep the largest GPU busy, with some to spare since blocks take different times.
constexpr Index kWantedBlocks = 4096;

void* gradient_of(const Job& job) { return job.grad_pred.data ? job.grad_pred.data : job.grad_target.data; }

// The same job, with the boxes that get the gradient along dimension 2.
Job with_owners_last(Job job) {
  const bool forward = job.value.data, by_pred = job.grad_pred.data;
  if (forward || by_pred == (job.pred_axis == 2)) return job;
  for (View* view : {&job.pred, &job.target, &job.weight, &job.upstream}) std::swap(view->stride[1], view->stride[2]);
  std::swap(job.shape[1], job.shape[2]);
  job.pred_axis = 3 - job.pred_axis;
  return job;
}

PairsPlan plan_pairs(const Job& job, int box_width) {
  const bool forward = job.value.data;
  const Index batches = job.shape[0], others = job.shape[1], own = job.shape[2];
  PairsPlan plan = {};
  plan.own_is_pred = job.pred_axis == 2;
  plan.own = plan.own_is_pred ? job.pred : job.target;
  plan.others = plan.own_is_pred ? job.target : job.pred;

  // Backward prefers narrow strips and many groups to many chunks, whose sums need memory and a second launch.
  const Index widest_strip = forward || others < 64 ? kThreads : kWarp;
  plan.strips = ceil_div(own, widest_strip);
  plan.strip_width = static_cast<int>(plan.strips == 1 ? own : ceil_div(ceil_div(own, plan.strips), kWarp) * kWarp);
  plan.groups = static_cast<int>(std::min<Index>(kThreads / plan.strip_width, others));

  // A thread should have some dozens of pairs, unless that leaves most of the GPU idle.
  const auto chunks_for = [&](Index blocks, Index pairs_of_a_thread) {
    return std::min(ceil_div(blocks, batches * plan.strips), ceil_div(others, pairs_of_a_thread * plan.groups));
  };
  plan.chunks = std::max(chunks_for(kWantedBlocks, forward ? 16 : 32), chunks_for(kWantedBlocks / 8, 4));
  if (!forward) plan.chunks = std::clamp<Index>(job.workspace.size / (batches * own * box_width), 1, plan.chunks);
  plan.chunk_size = ceil_div(others, plan.chunks);
  plan.chunks = ceil_div(others, plan.chunk_size);

  plan.value_step = plan.groups * job.value.stride[1];
  plan.tasks = batches * plan.chunks * plan.strips;
  plan.gradient = plan.chunks > 1 ? job.workspace.data : gradient_of(job);
  return plan;
}

// Adds up the parts that the blocks have left in the workspace, if there are any.
template <class T>
void finish_sums(const Job& job, const PairsPlan& plan, Index blocks, int box_width, Executor executor) {
  const auto parts = static_cast<const T*>(job.workspace.data);
  if (job.reduce && blocks > 1) {
    launch_total(parts, 1, blocks, 1, static_cast<T>(job.scale), static_cast<T*>(job.value.data), executor);
  }
  if (!job.value.data && plan.chunks > 1) {
    launch_total(parts, job.shape[0], plan.chunks, job.shape[2] * box_width, T(1), static_cast<T*>(gradient_of(job)),
                 executor);
  }
}

template <class Formula, class T>
const auto& pairs_kernel_for(const Job& job) {
  if constexpr (!Formula::kBoolean) {
    if (!job.value.data) return job.grad_pred.data ? kPairs<Formula, kGradPred, T> : kPairs<Formula, kGradTarget, T>;
  }
  return kPairs<Formula, kNoGrad, T>;
}

}  // namespace

void Backend::pairs(const Job& given, Executor executor) {
  const Job job = with_owners_last(given);
  int box_width = 0;
  with_formula(job.formula, [&](auto tag) { box_width = decltype(tag)::Type::Shape::kWidth; });
  const PairsPlan plan = plan_pairs(job, box_width);
  const Index blocks = std::min(plan.tasks, block_limit(job));
  const int threads = threads_for(plan.strip_width * plan.groups);
  dispatch(job, [&](auto tag, auto zero) {
    using Formula = typename decltype(tag)::Type;
    using T = decltype(zero);
    pairs_kernel_for<Formula, T>(job).launch(blocks, threads, executor, job, unpack<Formula, T>(job.options), plan,
                                             static_cast<T>(job.scale));
  });
  (job.is_double ? finish_sums<double> : finish_sums<float>)(job, plan, blocks, box_width, executor);
}

}  // namespace rotloss::cuda
