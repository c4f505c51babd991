#include "cpu/runtime.h"

#include <atomic>
#include <stdexcept>

#include "cpu/backend.h"

#ifdef ROTLOSS_HAS_sse2
#include <cpuid.h>
#endif

// The build defines ROTLOSS_HAS_<name> for each instruction set that it compiles.
// clang-format off
namespace rotloss::avx512 { extern const cpu::InstructionSet instruction_set; }
namespace rotloss::avx2 { extern const cpu::InstructionSet instruction_set; }
namespace rotloss::sse2 { extern const cpu::InstructionSet instruction_set; }
namespace rotloss::neon { extern const cpu::InstructionSet instruction_set; }
namespace rotloss::scalar { extern const cpu::InstructionSet instruction_set; }
// clang-format on

namespace rotloss::cpu {
namespace {

std::vector<const InstructionSet*> find_runnable() {
  std::vector<const InstructionSet*> sets;
#ifdef ROTLOSS_HAS_sse2
  // Not __builtin_cpu_supports, which under zig always says no.
  unsigned unused, basic = 0, extended = 0, saved = 0;  // `saved` tells which registers the system keeps for a thread
  __get_cpuid(1, &unused, &unused, &basic, &unused);
  __get_cpuid_count(7, 0, &unused, &extended, &unused, &unused);
  if (basic & bit_OSXSAVE) asm volatile("xgetbv" : "=a"(saved), "=d"(unused) : "c"(0));
  constexpr unsigned kAvxRegisters = 0x06, kAvx512Registers = 0xE6;
  const auto has = [](unsigned bits, unsigned all) { return (bits & all) == all; };
  const bool has_avx2 =
      has(saved, kAvxRegisters) && has(basic, bit_AVX | bit_FMA | bit_F16C) && has(extended, bit_AVX2);
  if (has_avx2 && has(saved, kAvx512Registers) && has(extended, bit_AVX512F | bit_AVX512DQ)) {
    sets.push_back(&avx512::instruction_set);
  }
  if (has_avx2) sets.push_back(&avx2::instruction_set);
  sets.push_back(&sse2::instruction_set);
#endif
#ifdef ROTLOSS_HAS_neon
  sets.push_back(&neon::instruction_set);
#endif
#ifdef ROTLOSS_HAS_scalar
  sets.push_back(&scalar::instruction_set);
#endif
  return sets;
}

const std::vector<const InstructionSet*> runnable = find_runnable();
std::atomic<const InstructionSet*> active{runnable.front()};

}  // namespace

const Kernels& kernels(bool is_double) { return is_double ? active.load()->f64 : active.load()->f32; }

bool must_stop(InterruptWatch& watch) {
  if (watch.stopped || std::this_thread::get_id() != watch.calling_thread) return watch.stopped;
  if (const auto now = std::chrono::steady_clock::now(); now > watch.next_check) {
    const FloatMode mode(watch.callers_mode);  // signal handlers run here
    // The first call only starts the clock, so a short job never waits for Python's lock.
    if (watch.next_check != decltype(now)()) watch.stopped = user_interrupted();
    watch.next_check = now + std::chrono::milliseconds(50);
  }
  return watch.stopped;
}

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  for (const auto* set : runnable) names.emplace_back(set->name);
  return names;
}

std::string instruction_set() { return active.load()->name; }

void use_instruction_set(const std::string& name) {
  std::string known;
  for (const auto* set : runnable) {
    if (name == set->name) {
      active = set;
      return;
    }
    known += std::string(known.empty() ? "" : ", ") + set->name;
  }
  throw std::invalid_argument("the instruction set must be one of " + known + " on this processor, got '" + name + "'");
}

}  // namespace rotloss::cpu
