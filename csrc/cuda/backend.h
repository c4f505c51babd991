// The CUDA back end. Work is queued on the given stream of the current device; nothing here allocates or waits, so all
// of it can be captured in a CUDA graph. A failed launch throws std::runtime_error.
#pragma once

#include <string>

#include "jobs.h"

namespace rotloss::cuda {

// Why the kernels cannot run on the current device; empty if they can.
std::string problem();

// A reducing loss needs this many numbers of workspace.
constexpr int kLossWorkspace = 2048;

// NMS settles this many boxes at a time, and needs a bit for each pair of them.
constexpr int kNmsBlock = 1024;
constexpr int kNmsWorkspaceWords = kNmsBlock * kNmsBlock / 32;

template <class T>
void run(const LossJob<T>& job, T* workspace, void* stream);
template <class T>
void run(const PolarJob<T>& job, void* stream);
template <class T>
void run(const PairwiseJob<T>& job, void* stream);

// The boxes come best score first. Clears alive[i] for each box that goes; a box that comes cleared removes no other.
template <class T>
void run(const NmsJob<T>& job, bool* alive, std::uint32_t* workspace, void* stream);

}  // namespace rotloss::cuda
