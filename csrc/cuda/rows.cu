// The rows launcher: a thread to a pair. The cache gathers a warp's boxes well enough however they lie, but it does
// not gather stores, so gradients leave through shared memory.
#include "cuda/memory.cuh"

namespace rotloss::cuda {
namespace {

// Every thread of the block must call it.
template <int W, class T>
ROTLOSS_INLINE void write_gradients(const View& view, Index first, int count, const Numbers<Real<T>, W>& mine) {
  __shared__ T staged[W * kThreads];
  __syncthreads();  // an earlier call may still be reading
  ROTLOSS_UNROLL
  for (int k = 0; k < W; ++k) staged[W * threadIdx.x + k] = mine[k].raw;
  __syncthreads();
  if (sizeof(T) == 8 || view.storage == Storage::native) {
    T* out = static_cast<T*>(view.data) + W * first;
    ROTLOSS_UNROLL
    for (int k = 0; k < W; ++k) {
      if (const int i = k * kThreads + threadIdx.x; i < W * count) out[i] = staged[i];
    }
  } else {
#pragma unroll 1
    for (int i = threadIdx.x; i < W * count; i += kThreads) write_gradient(view, W * first + i, staged[i]);
  }
}

template <class Formula, unsigned Wrt, class T>
__global__ void __launch_bounds__(kThreads)
    rows_kernel(const Job job, const OptionsOf<Formula, T> options, const Index rows, const T scale) {
  using V = Real<T>;
  using Shape = typename Formula::Shape;
  constexpr int W = Shape::kWidth;
  T sum = 0;
  for (Index first = Index{blockIdx.x} * kThreads; first < rows; first += Index{gridDim.x} * kThreads) {
    const int count = rows - first < kThreads ? static_cast<int>(rows - first) : kThreads;
    const Index me = first + threadIdx.x;
    Row<V, W> row = {0, all<W>(V(0)), all<W>(V(0))};
    if (me < rows) {
      auto columns = all<W>(V(1));
      const V weight =
          job.weight.data ? read_weight<Shape, T>(job.weight, offset_of(job.weight, job.shape, me), columns) : 1;
      if (weight != 0) {
        const auto pred_numbers = read_box<W, T>(job.pred, offset_of(job.pred, job.shape, me));
        const auto target_numbers = read_box<W, T>(job.target, offset_of(job.target, job.shape, me));
        row = weighted_row<Formula, Wrt>(Shape::prepare(pred_numbers), Shape::prepare(target_numbers), weight, columns,
                                         options, V(scale));
        if (Wrt != kNoGrad && job.upstream.data) {
          const V upstream = read_number<T>(job.upstream, offset_of(job.upstream, job.shape, me));
          row = {row.value, times(row.grad_pred, upstream), times(row.grad_target, upstream)};
        }
      }
      sum += row.value.raw;
      if (job.value.data && !job.reduce) write_value<Formula>(job.value, me, row.value.raw);
    }
    if (Wrt & kGradPred && job.grad_pred.data) write_gradients(job.grad_pred, first, count, row.grad_pred);
    if (Wrt & kGradTarget && job.grad_target.data) write_gradients(job.grad_target, first, count, row.grad_target);
  }
  if (job.reduce) leave_sum(job, sum, scale);
}

// A block to kThreads rows at a time.
template <int W, class T>
__global__ void __launch_bounds__(kThreads) scale_kernel(const Job job, const Index rows) {
  const bool same = job.upstream.flat && job.upstream.stride[2] == 0;
  if (same && read_number<T>(job.upstream, 0) == 1) return;
  for (Index first = Index{blockIdx.x} * kThreads; first < rows; first += Index{gridDim.x} * kThreads) {
    Real<T> products[W];
    ROTLOSS_UNROLL
    for (int k = 0; k < W; ++k) {
      if (const int i = k * kThreads + threadIdx.x; first + i / W < rows) {
        products[k] = times(read_number<T>(job.grad_pred, W * first + i),
                            read_number<T>(job.upstream, offset_of(job.upstream, job.shape, first + i / W)));
      }
    }
    ROTLOSS_UNROLL
    for (int k = 0; k < W; ++k) {
      if (const int i = k * kThreads + threadIdx.x; first + i / W < rows)
        write_gradient(job.grad_pred, W * first + i, products[k].raw);
    }
  }
}

template <class Formula, class T>
void launch_rows(const Job& job, Place stream) {
  auto kernel = rows_kernel<Formula, kNoGrad, T>;
  if constexpr (!Formula::kBoolean) {
    // Float64 is rare on a GPU, and spares the build a kernel.
    if (job.grad_pred.data) kernel = rows_kernel < Formula, sizeof(T) == 4 ? kGradPred : kGradBoth, T > ;
    if (job.grad_target.data) kernel = rows_kernel<Formula, kGradBoth, T>;
  }
  const Index rows = pair_count(job), blocks = std::clamp<Index>(pieces(rows, kThreads), 1, block_limit(job));
  const auto scale = static_cast<T>(job.scale);
  launch(kernel, blocks, kThreads, stream, job, unpack<Formula, T>(job.options), rows, scale);
  if (job.reduce && blocks > 1) {
    total(static_cast<const T*>(job.workspace.data), 1, blocks, 1, scale, static_cast<T*>(job.value.data), stream);
  }
}

}  // namespace

void Backend::rows(const Job& job, Place stream) {
  dispatch(job, [&](auto tag, auto zero) { launch_rows<typename decltype(tag)::Type, decltype(zero)>(job, stream); });
}

void Backend::scale(const Job& job, Place stream) {
  const Index rows = pair_count(job);
  dispatch(job, [&](auto tag, auto zero) {
    launch(scale_kernel<decltype(tag)::Type::Shape::kWidth, decltype(zero)>,
           std::min<Index>(pieces(rows, kThreads), 2048), kThreads, stream, job, rows);
  });
}

}  // namespace rotloss::cuda
