// Memory that a job needs only while it runs.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "engine/jobs.h"

namespace rotloss::cpu {

// Any thread may call these. A block must be given back with the size that it was taken with.
void* take_scratch(std::size_t bytes);
void give_back_scratch(void* block, std::size_t bytes);

template <class T>
struct ScratchAllocator {
  using value_type = T;

  ScratchAllocator() = default;
  template <class Other>
  ScratchAllocator(ScratchAllocator<Other>) {}

  T* allocate(std::size_t count) { return static_cast<T*>(take_scratch(count * sizeof(T))); }
  void deallocate(T* block, std::size_t count) { give_back_scratch(block, count * sizeof(T)); }

  friend bool operator==(ScratchAllocator, ScratchAllocator) { return true; }
  friend bool operator!=(ScratchAllocator, ScratchAllocator) { return false; }
};

template <class T>
using ScratchVector = std::vector<T, ScratchAllocator<T>>;

struct ScratchDeleter {
  std::size_t bytes;

  void operator()(void* block) const { give_back_scratch(block, bytes); }
};

// An array of plain numbers or structs that, unlike a vector's, are not initialised.
template <class T>
using ScratchArray = std::unique_ptr<T[], ScratchDeleter>;

template <class T>
ScratchArray<T> allocate(Index count) {
  const std::size_t bytes = count * sizeof(T);
  return {static_cast<T*>(take_scratch(bytes)), ScratchDeleter{bytes}};
}

}  // namespace rotloss::cpu
