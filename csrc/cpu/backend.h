// The CPU back end. No result depends on the number of threads.
#pragma once

#include <string>
#include <vector>

#include "jobs.h"

namespace rotloss::cpu {

// Those that were built and that this processor can run, best first. The best is used unless another is chosen.
std::vector<std::string> instruction_sets();
std::string instruction_set();
void use_instruction_set(const std::string& name);

template <class T>
void run(const LossJob<T>& job, int threads);
template <class T>
void run(const PolarJob<T>& job, int threads);
template <class T>
void run(const PairwiseJob<T>& job, int threads);

// Multiplies each of the (rows, 5) boxes by its factor.
template <class T>
void scale_rows(T* boxes, const T* factors, Index rows, int threads);

// Writes the kept rows, best score first, and returns their number. Rows with a NaN score or a non-finite box go.
template <class T>
Index run(const NmsJob<T>& job, const double* scores, Index* keep, int threads);

}  // namespace rotloss::cpu
