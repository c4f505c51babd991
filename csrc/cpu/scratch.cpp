// Windows' heap hands a large block back to the system as soon as it is freed. The next job then pays a fault for each
// page, which can double the time of NMS. So on Windows a few blocks of each size are held for reuse, under 64 MiB in
// all. The C libraries of Linux and macOS do as much by themselves.
#include "cpu/scratch.h"

#include <atomic>
#include <new>

namespace rotloss::cpu {
namespace {

#ifdef _WIN32
constexpr bool kReusesBlocks = true;
#else
constexpr bool kReusesBlocks = false;
#endif

// A reusable block has a size of 2 to some power in this range.
constexpr int kLeastPower = 9, kGreatestPower = 23;
constexpr int kBlocksOfASize = 4;

std::atomic<void*> spare_blocks[kGreatestPower + 1][kBlocksOfASize];  // by power; null where there is none

// The power of the block that holds this many bytes, or 0 if such blocks are not reused.
int power_for(std::size_t bytes) {
  if (!kReusesBlocks || 2 * bytes <= std::size_t{1} << kLeastPower || bytes > std::size_t{1} << kGreatestPower)
    return 0;
  int power = kLeastPower;
  while (std::size_t{1} << power < bytes) ++power;
  return power;
}

}  // namespace

void* take_scratch(std::size_t bytes) {
  const int power = power_for(bytes);
  if (!power) return ::operator new(bytes);
  for (auto& spare : spare_blocks[power]) {
    if (void* block = spare.exchange(nullptr)) return block;
  }
  return ::operator new(std::size_t{1} << power);
}

void give_back_scratch(void* block, std::size_t bytes) {
  if (const int power = power_for(bytes)) {
    for (auto& spare : spare_blocks[power]) {
      if (void* none = nullptr; spare.compare_exchange_strong(none, block)) return;
    }
  }
  ::operator delete(block);
}

}  // namespace rotloss::cpu
