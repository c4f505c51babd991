// Which kernels run, and on how many threads.
#pragma once

#include <algorithm>
#include <type_traits>

#include "cpu/kernels.h"

#ifdef __SSE2__
#include <xmmintrin.h>
#endif

namespace rotloss::cpu {

const InstructionSet& active_set();

template <class T>
const Kernels<T>& kernels() {
  if constexpr (std::is_same_v<T, float>) {
    return active_set().f32;
  } else {
    return active_set().f64;
  }
}

// OpenMP's threads do not survive a fork, and waiting for them would hang.
bool is_forked_child();

// While it lives, this thread treats denormal numbers as 0. Many x86 processors take a slow path for them.
class FlushDenormals {
#ifdef __SSE2__
  const unsigned saved_ = _mm_getcsr();

 public:
  FlushDenormals() { _mm_setcsr(saved_ | 0x8040); }
  ~FlushDenormals() { _mm_setcsr(saved_); }
#endif
};

inline Index pieces(Index count, Index size) { return (count + size - 1) / size; }

inline Range piece(Index i, Index count, Index size) { return {i * size, std::min(count, (i + 1) * size)}; }

// Calls body(i), which must not throw, for each i below count. Threads join in if each gets at least `grain` calls.
template <class Body>
void parallel_for(Index count, Index grain, int threads, const Body& body) {
  if (threads < 2 || count < 2 * grain || is_forked_child()) {
    [[maybe_unused]] const FlushDenormals flush;
    for (Index i = 0; i < count; ++i) body(i);
    return;
  }
  // Always the whole team: a smaller one would make OpenMP end threads that torch then has to start again.
#pragma omp parallel num_threads(threads)
  {
    [[maybe_unused]] const FlushDenormals flush;
#pragma omp for schedule(guided) nowait
    for (Index i = 0; i < count; ++i) body(i);
  }
}

}  // namespace rotloss::cpu
