// The CPU back end. No result depends on the number of threads.
#pragma once

#include <string>
#include <vector>

#include "engine/jobs.h"

namespace rotloss::cpu {

// Those that were built and that this processor can run, best first. The best is used unless another is chosen.
std::vector<std::string> instruction_sets();
std::string instruction_set();
void use_instruction_set(const std::string& name);

struct Backend {
  using Executor = int;  // the number of threads that a job may use

  static void rows(const Job&, int threads);
  static void pairs(const Job&, int threads);
  static void scale(const Job&, int threads);  // multiplies grad_pred by upstream, in place
  static void polar(const PolarJob&, int threads);
  static Index nms(const NmsJob&, int threads);                  // returns how many rows are kept
  static Index column_chunks(Index, Index, Index) { return 1; }  // a row's pairs are counted as one
  static void count_pairs(const SparseJob&, int threads);
  static void list_pairs(const SparseJob&, int threads);
};

}  // namespace rotloss::cpu
