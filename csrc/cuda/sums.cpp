// Launches the second step of every sum that spans blocks.
#include "cuda/launch.h"

namespace rotloss::cuda {
namespace {

template <class T>
const Kernel<const T*, Index, Index, Index, T, T*> kTotal("sums.cuh", "total_kernel", Tag<T>());

}  // namespace

template <class T>
void launch_total(const T* parts, Index batches, Index count, Index size, T scale, T* out, Executor executor) {
  const Index results = batches * size, threads = results * kWarp;
  kTotal<T>.launch(ceil_div(threads, kThreads), threads_for(threads), executor, parts, results, count, size, scale,
                   out);
}

template void launch_total(const float*, Index, Index, Index, float, float*, Executor);
template void launch_total(const double*, Index, Index, Index, double, double*, Executor);

void try_loading(Device& device) { device.load(kTotal<float>); }

}  // namespace rotloss::cuda
