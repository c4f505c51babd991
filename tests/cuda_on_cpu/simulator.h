// What the stand-ins for CUDA and its driver, the race checks and the Python module share.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <utility>
#include <vector>

namespace sim {

struct Dimensions {
  unsigned x;
};

struct Settings {
  bool backwards;  // reverses the order of blocks, warps and lanes
  bool check_races;
  unsigned most_blocks;   // caps each grid, unless 0
  int load_error;         // what the driver says when it is given a module
  bool capturing;         // is a graph being captured?
  std::uintptr_t stream;  // the only one that may be used
  std::uint64_t launches;
};
extern Settings settings;

// These are initialised data, which is how the race checks tell them from shared memory.
extern Dimensions threadIdx, blockIdx, blockDim, gridDim;

// Gives an error's text, or null.
const char* run_grid(Dimensions grid, Dimensions block, const std::function<void()>& kernel);

// A kernel that was built for the host.
struct HostKernel {
  std::vector<std::size_t> parameter_sizes;
  std::function<void(void** arguments)> call;
};
HostKernel& host_kernel(const std::string& name);

template <class... Parameters, std::size_t... I>
void call(void (*kernel)(Parameters...), void** arguments, std::index_sequence<I...>) {
  kernel(*static_cast<Parameters*>(arguments[I])...);
}

// simulated.py writes a call of this for each kernel of the extension's catalogue.
template <class... Parameters>
bool add_kernel(const char* name, void (*kernel)(Parameters...)) {
  host_kernel(name) = {{sizeof(Parameters)...},
                       [=](void** arguments) { call(kernel, arguments, std::index_sequence_for<Parameters...>()); }};
  return true;
}

bool barrier(bool vote, int line);
unsigned ballot(unsigned mask, bool vote, int line);
std::uint64_t shuffle(unsigned mask, std::uint64_t bits, unsigned lane, int line);
void note_atomic(const void* at, std::size_t size);

// Replaces *to by change(*to), and gives the old value. The race checks see one atomic access.
template <class T, class Change>
[[gnu::no_sanitize_thread, gnu::noinline]] T atomic(T* to, Change change) {
  note_atomic(to, sizeof *to);
  const T before = *to;
  *to = change(before);
  return before;
}

// For the race checks. The counts only grow.
struct Clock {
  std::uint32_t block, interval;        // an interval lies between two barriers
  const char *stack_begin, *stack_end;  // of the fiber that is running, if one is
  const char* error;
};
extern Clock clock;
void forget_accesses();

}  // namespace sim
