// Launches the polar discretizer.
#include "cuda/launch.h"

namespace rotloss::cuda {
namespace {

template <class T>
const Kernel<T*, Index> kDirections("polar.cuh", "directions_kernel", Tag<T>());
template <class T>
const Kernel<Index, Index, const T*, const T*, const T*, T*> kPolar("polar.cuh", "polar_kernel", Tag<T>());

template <class T>
void launch_polar(const PolarJob& job, Executor executor) {
  T* table = static_cast<T*>(job.directions);
  kDirections<T>.launch(ceil_div(job.samples, kThreads), kThreads, executor, table, job.samples);
  kPolar<T>.launch(job.rows, threads_for(job.samples / 16), executor, job.rows, job.samples,
                   static_cast<const T*>(job.boxes), table, static_cast<const T*>(job.upstream),
                   static_cast<T*>(job.out));
}

}  // namespace

void Backend::polar(const PolarJob& job, Executor executor) {
  job.is_double ? launch_polar<double>(job, executor) : launch_polar<float>(job, executor);
}

}  // namespace rotloss::cuda
