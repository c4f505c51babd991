// Which kernels run, on how many threads, and for how long.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <thread>

#include "cpu/kernels.h"
#include "cpu/threads.h"

#if defined(__SSE2__) || defined(_M_X64)
#include <xmmintrin.h>
#endif

namespace rotloss::cpu {

const Kernels& kernels(bool is_double);

// This thread's floating-point mode, and the bits of it that treat subnormal numbers as 0. Many x86 processors take a
// slow path for those.
#if defined(__SSE2__) || defined(_M_X64)
constexpr std::uint64_t kFlushSubnormals = 0x8040;
inline std::uint64_t float_mode() { return _mm_getcsr(); }
inline void set_float_mode(std::uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
#elif defined(__aarch64__) && defined(__GNUC__)
constexpr std::uint64_t kFlushSubnormals = 1 << 24;
inline std::uint64_t float_mode() {
  std::uint64_t mode;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
inline void set_float_mode(std::uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
#else
constexpr std::uint64_t kFlushSubnormals = 0;
inline std::uint64_t float_mode() { return 0; }
inline void set_float_mode(std::uint64_t) {}
#endif

// Holds a mode while it lives.
class FloatMode {
  const std::uint64_t saved_ = float_mode();

 public:
  explicit FloatMode(std::uint64_t mode) { set_float_mode(mode); }
  ~FloatMode() { set_float_mode(saved_); }
};

// Any thread of a job may call must_stop(watch). The thread that started the job then looks for Ctrl-C, at most 20
// times a second.
class InterruptWatch {
 public:
  std::atomic<bool> stopped{false};
  const std::thread::id calling_thread = std::this_thread::get_id();
  const std::uint64_t callers_mode = float_mode();
  std::chrono::steady_clock::time_point next_check{};
};

inline Index ceil_div(Index count, Index size) { return (count + size - 1) / size; }

// Piece number i, where `count` items are cut into pieces of `size`.
inline Range nth_piece(Index i, Index count, Index size) { return {i * size, std::min(count, (i + 1) * size)}; }

// Calls body(i, watch), which must not throw, for each i below count. Below 2 * `grain` calls it uses one thread.
template <class Body>
void parallel_for(Index count, Index grain, int threads, const Body& body) {
  InterruptWatch watch;
  const auto call = [&](Index i) {
    if (!(i % 8 == 7 ? must_stop(watch) : watch.stopped.load())) body(i, watch);
  };
  if (threads < 2 || count < 2 * grain) {
    const FloatMode flush(watch.callers_mode | kFlushSubnormals);
    for (Index i = 0; i < count; ++i) call(i);
  } else {
    std::atomic<Index> next{0}, unfinished{count};
    on_each_thread(threads, [&] {
      const FloatMode flush(watch.callers_mode | kFlushSubnormals);
      Index done = 0;
      // A thread takes its share of what is left, so the shares shrink as the work runs out.
      for (Index first = next; first < count;) {
        const Index end = first + ceil_div(count - first, threads);
        if (!next.compare_exchange_weak(first, end)) continue;
        for (done += end - first; first < end; ++first) call(first);
      }
      unfinished -= done;
      // Only the calling thread can see Ctrl-C, so it must not sleep at the barrier while others work.
      for (int spins = 0; std::this_thread::get_id() == watch.calling_thread && unfinished > 0; ++spins) {
        if (spins < 10000) continue;
        if (must_stop(watch)) break;
        std::this_thread::yield();
      }
    });
  }
  if (watch.stopped) throw Interrupted();
}

}  // namespace rotloss::cpu
