// Runs a grid with each thread as a fiber. One warp at a time runs as far as it can, so a missing barrier gives a wrong
// result in one of the two orders. Threads that wait at different places fail the launch.
#include <ucontext.h>

#include <cstdlib>
#include <mutex>

#include "simulator.h"

namespace sim {

Settings settings;
Dimensions threadIdx = {1}, blockIdx = {1}, blockDim = {1}, gridDim = {1};
Clock clock;

namespace {

constexpr unsigned kWarp = 32, kMostThreads = 1024;

enum Wait { kExit, kBarrier, kWarpOperation };

struct Fiber {
  void* resume[5];
  Wait wait;
  int line;
  std::uint64_t offer;
};

Fiber fibers[kMostThreads], scheduler;
char stacks[kMostThreads][32768 + 192];  // an odd size spreads them over the cache
unsigned made;
const std::function<void()>* running;
std::uint64_t offers[kWarp];
bool any_vote;

// swapcontext would make a system call at each switch.
[[gnu::noipa]] void jump(Fiber& to) { __builtin_longjmp(to.resume, 1); }
[[gnu::noipa]] void swap(Fiber& from, Fiber& to) {
  if (!__builtin_setjmp(from.resume)) jump(to);
}

void wait(Wait reason, int line, std::uint64_t offer) {
  Fiber& me = fibers[threadIdx.x];
  me.wait = reason, me.line = line, me.offer = offer;
  swap(me, scheduler);
}

void fiber_main() {
  for (;; (*running)()) wait(kExit, 0, 0);
}

[[gnu::noipa]] void make_fiber(unsigned i) {
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack = {stacks[i], 0, sizeof stacks[i]};
  makecontext(&context, fiber_main, 0);
  threadIdx.x = i;
  if (!__builtin_setjmp(scheduler.resume)) setcontext(&context);
}

bool together(unsigned first, unsigned count) {
  for (unsigned i = first + 1; i < first + count; ++i) {
    if (fibers[i].wait != fibers[first].wait || fibers[i].line != fibers[first].line) return false;
  }
  return true;
}

unsigned in_order(unsigned i, unsigned count) { return settings.backwards ? count - 1 - i : i; }

const char* run_block() {
  const unsigned warps = blockDim.x / kWarp;
  do {
    ++clock.interval;
    for (unsigned w = 0; w < warps; ++w) {
      const unsigned first = kWarp * in_order(w, warps);
      do {
        for (unsigned i = 0; i < kWarp; ++i) {
          threadIdx.x = first + in_order(i, kWarp);
          clock.stack_begin = stacks[threadIdx.x], clock.stack_end = stacks[threadIdx.x] + sizeof stacks[0];
          swap(scheduler, fibers[threadIdx.x]);
        }
        if (!together(first, kWarp)) return "a warp diverged at a shuffle or a barrier";
        for (unsigned i = 0; i < kWarp; ++i) offers[i] = fibers[first + i].offer;
      } while (fibers[first].wait == kWarpOperation);
    }
    if (!together(0, blockDim.x)) return "a block diverged at a barrier";
    any_vote = false;
    for (unsigned i = 0; i < blockDim.x; ++i) any_vote |= fibers[i].offer;
  } while (fibers->wait != kExit);
  return nullptr;
}

}  // namespace

const char* run_grid(Dimensions grid, Dimensions block, const std::function<void()>& kernel) {
  static std::mutex lock;
  const std::lock_guard guard(lock);
  if (grid.x == 0 || grid.x >> 31 || block.x == 0 || block.x > kMostThreads || block.x % kWarp) {
    return "invalid configuration";
  }
  if (settings.most_blocks && grid.x > settings.most_blocks) grid.x = settings.most_blocks;
  while (made < block.x) make_fiber(made++);
  gridDim = grid, blockDim = block, running = &kernel, clock.error = nullptr, ++settings.launches;
  forget_accesses();
  for (unsigned b = 0; b < grid.x && !clock.error; ++b) {
    blockIdx.x = in_order(b, grid.x), ++clock.block;
    if (const char* error = run_block()) clock.error = error, made = 0;
  }
  clock.stack_begin = clock.stack_end = nullptr;
  return clock.error;
}

bool barrier(bool vote, int line) {
  wait(kBarrier, line, vote);
  return any_vote;
}

std::uint64_t shuffle(unsigned mask, std::uint64_t bits, unsigned lane, int line) {
  if (~mask) std::abort();  // only whole warps are modelled
  wait(kWarpOperation, line, bits);
  return offers[lane];
}

unsigned ballot(unsigned mask, bool vote, int line) {
  shuffle(mask, vote, 0, line);
  unsigned word = 0;
  for (unsigned i = 0; i < kWarp; ++i) word |= static_cast<unsigned>(offers[i]) << i;
  return word;
}

}  // namespace sim
