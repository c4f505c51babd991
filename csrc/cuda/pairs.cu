// The all-pairs launcher. A thread keeps one prepared box, its own, in registers, and meets the others, which its block
// prepares in shared memory. Forward, the own boxes are those along the result's rows, so that stores are coalesced.
// Backward they are those that get the gradient, and the pairs are evaluated again.
//
// Where own boxes are few, several groups of threads keep the same ones and share out the others; and several blocks
// take a chunk of the others each.
#include "cuda/memory.cuh"
#include "geometry/bounds.h"

namespace rotloss::cuda {
namespace {

// For a job whose own boxes run along dimension 2.
struct Plan {
  View own, others;
  bool own_is_pred;
  int columns, groups;   // threads = columns * groups, rounded up to whole warps
  Index across, chunks;  // tasks = batches * chunks * across
  Index chunk;           // others in a chunk
  Index tasks;
  Index step;      // in the result, from one of a thread's pairs to its next
  void* gradient;  // (batches, chunks, own boxes, width)
};

// Quicker than a division in 64 bits, which is hardly ever needed.
ROTLOSS_INLINE Index quotient(Index a, Index b) {
  return (a | b) >> 32 ? a / b : static_cast<unsigned>(a) / static_cast<unsigned>(b);
}

template <class Formula, unsigned Wrt, class T>
__global__ void __launch_bounds__(kThreads)
    pairs_kernel(const Job job, const OptionsOf<Formula, T> options, const Plan plan, const T scale) {
  using V = Real<T>;
  using Shape = typename Formula::Shape;
  constexpr int W = Shape::kWidth;
  constexpr bool sparse = Formula::kZeroApart;
  __shared__ PreparedOf<Shape, V> others[kThreads];
  __shared__ Bounds<V> bounds[sparse ? kThreads : 1];
  const int me = threadIdx.x, threads = blockDim.x, group = me / plan.columns, column = me - group * plan.columns;
  const bool own_is_pred = Wrt == kNoGrad ? plan.own_is_pred : Wrt == kGradPred;
  T total = 0;

  for (Index task = blockIdx.x; task < plan.tasks; task += gridDim.x) {
    const Index line = quotient(task, plan.across), batch = quotient(line, plan.chunks);
    const Index left = (task - line * plan.across) * plan.columns, j = left + column;
    const Index begin = (line - batch * plan.chunks) * plan.chunk;
    const Index end = begin + plan.chunk < job.shape[1] ? begin + plan.chunk : job.shape[1];
    const bool busy = group < plan.groups && j < job.shape[2];
    const auto own =
        Shape::prepare(read_box<W, T>(plan.own, batch * plan.own.stride[0] + (busy ? j : left) * plan.own.stride[2]));
    const auto offset = [&](const View& view, Index i) {
      return batch * view.stride[0] + i * view.stride[1] + j * view.stride[2];
    };
    auto sum = all<W>(V(0));

    for (Index top = begin; top < end; top += threads) {
      const int count = end - top < threads ? static_cast<int>(end - top) : threads;
      __syncthreads();  // the last tile may still be in use
      if (me < count) {
        const auto box = Shape::prepare(
            read_box<W, T>(plan.others, batch * plan.others.stride[0] + (top + me) * plan.others.stride[1]));
        others[me] = box;
        if constexpr (sparse) bounds[me] = bounds_of(box);
      }
      __syncthreads();

      // Up to 32 others are sifted before any is evaluated, so that a warp's few hits are evaluated side by side.
      for (int first = busy ? group : count; first < count; first += kWarp * plan.groups) {
        unsigned hits = 0, bit = 1;
        const int stop = first + kWarp * plan.groups < count ? first + kWarp * plan.groups : count;
        if constexpr (sparse) {
          const auto own_bounds = bounds_of(own);
#pragma unroll 4
          for (int i = first; i < stop; i += plan.groups, bit += bit) hits |= may_meet(own_bounds, bounds[i]) ? bit : 0;
          if (Wrt == kNoGrad && !job.reduce) {
            // Zeros for the hits too, which is quicker than a branch.
            auto* out = static_cast<ValueOf<Formula, T>*>(job.value.data) + offset(job.value, top + first);
#pragma unroll 4
            for (int i = first; i < stop; i += plan.groups, out += plan.step) *out = 0;
          }
        } else {
          hits = ~0u >> (kWarp - (stop - first + plan.groups - 1) / plan.groups);
        }

        for (; hits; hits &= hits - 1) {
          const int i = first + (__ffs(hits) - 1) * plan.groups;
          auto columns = all<W>(V(1));
          const V weight =
              job.weight.data ? read_weight<Shape, T>(job.weight, offset(job.weight, top + i), columns) : 1;
          const V upstream = Wrt == kNoGrad ? 1 : read_number<T>(job.upstream, offset(job.upstream, top + i));
          V value = 0;
          if (weight != 0 && upstream != 0) {
            const auto other = others[i];
            const auto pred = own_is_pred ? own : other, target = own_is_pred ? other : own;
            const auto row = weighted_row<Formula, Wrt>(pred, target, weight, columns, options, V(scale));
            value = row.value;
            add(sum, times(Wrt == kGradPred ? row.grad_pred : row.grad_target, upstream));
          }
          total += value.raw;
          if (Wrt == kNoGrad && !job.reduce) write_value<Formula>(job.value, offset(job.value, top + i), value.raw);
        }
      }
    }

    if constexpr (Wrt != kNoGrad) {
      __shared__ T sums[W * kThreads];
      ROTLOSS_UNROLL
      for (int k = 0; k < W; ++k) sums[W * me + k] = sum[k].raw;
      __syncthreads();
      const int numbers =
          W * (job.shape[2] - left < plan.columns ? static_cast<int>(job.shape[2] - left) : plan.columns);
      for (int k = me; k < numbers; k += threads) {
        T x = 0;
        for (int g = 0; g < plan.groups; ++g) x += sums[W * plan.columns * g + k];
        static_cast<T*>(plan.gradient)[W * (line * job.shape[2] + left) + k] = x;
      }
    }
  }
  if (Wrt == kNoGrad && job.reduce) leave_sum(job, total, scale);
}

// Enough to keep the largest GPU busy, with some to spare for the uneven ones.
constexpr Index kBlocks = 4096;

template <class Formula, class T>
void launch_pairs(Job job, Place stream) {
  constexpr int W = Formula::Shape::kWidth;
  const bool forward = job.value.data, by_pred = job.grad_pred.data;
  if (!forward && by_pred != (job.pred_axis == 2)) {
    for (View* view : {&job.pred, &job.target, &job.weight, &job.upstream}) std::swap(view->stride[1], view->stride[2]);
    std::swap(job.shape[1], job.shape[2]);
    job.pred_axis = 3 - job.pred_axis;
  }
  const Index batches = job.shape[0], others = job.shape[1], own = job.shape[2];
  Plan plan = {};
  plan.own_is_pred = job.pred_axis == 2;
  plan.own = plan.own_is_pred ? job.pred : job.target;
  plan.others = plan.own_is_pred ? job.target : job.pred;

  // Backward prefers groups to chunks, whose sums need memory and a second launch.
  const Index widest = forward || others < 64 ? kThreads : kWarp;
  plan.across = pieces(own, widest);
  plan.columns = static_cast<int>(plan.across == 1 ? own : pieces(pieces(own, plan.across), kWarp) * kWarp);
  plan.groups = static_cast<int>(std::min<Index>(kThreads / plan.columns, others));
  // A thread should have some dozens of pairs, unless that leaves most of the GPU idle.
  const auto chunks = [&](Index blocks, Index pairs) {
    return std::min(pieces(blocks, batches * plan.across), pieces(others, pairs * plan.groups));
  };
  plan.chunks = std::max(chunks(kBlocks, forward ? 16 : 32), chunks(kBlocks / 8, 4));
  if (!forward) plan.chunks = std::clamp<Index>(job.workspace.size / (batches * own * W), 1, plan.chunks);
  plan.chunk = pieces(others, plan.chunks);
  plan.chunks = pieces(others, plan.chunk);
  plan.step = plan.groups * job.value.stride[1];
  plan.tasks = batches * plan.chunks * plan.across;
  T* const gradient = static_cast<T*>((by_pred ? job.grad_pred : job.grad_target).data);
  plan.gradient = plan.chunks > 1 ? job.workspace.data : gradient;

  auto kernel = pairs_kernel<Formula, kNoGrad, T>;
  if constexpr (!Formula::kBoolean) {
    if (!forward) kernel = by_pred ? pairs_kernel<Formula, kGradPred, T> : pairs_kernel<Formula, kGradTarget, T>;
  }
  const Index blocks = std::min(plan.tasks, block_limit(job));
  const auto scale = static_cast<T>(job.scale);
  const auto parts = static_cast<const T*>(job.workspace.data);
  launch(kernel, blocks, threads_for(plan.columns * plan.groups), stream, job, unpack<Formula, T>(job.options), plan,
         scale);
  if (job.reduce && blocks > 1) total(parts, 1, blocks, 1, scale, static_cast<T*>(job.value.data), stream);
  if (!forward && plan.chunks > 1) total(parts, batches, plan.chunks, own * W, T(1), gradient, stream);
}

}  // namespace

void Backend::pairs(const Job& job, Place stream) {
  dispatch(job, [&](auto tag, auto zero) { launch_pairs<typename decltype(tag)::Type, decltype(zero)>(job, stream); });
}

}  // namespace rotloss::cuda
