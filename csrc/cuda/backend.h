// The CUDA back end. Nothing here allocates, and only NMS waits, so the rest can be captured in a CUDA graph. No sum of
// floating-point numbers uses atomics, so results are repeatable.
#pragma once

#include "cuda/device.h"
#include "engine/jobs.h"

namespace rotloss::cuda {

// What runs a job: a GPU, and the stream on which the job is queued.
struct Executor {
  Device* device;
  void* stream;
};

// Loads one small kernel, and so throws if none can run.
void try_loading(Device&);

// The bytes of workspace that NMS needs.
Index nms_workspace(int formula, bool is_double, Index rows, bool fuses);

// A job's workspace may have any size, 0 included. With a small one, fewer blocks share a sum.
struct Backend {
  using Executor = cuda::Executor;

  static void rows(const Job&, Executor);
  static void pairs(const Job&, Executor);
  static void scale(const Job&, Executor);  // multiplies grad_pred by upstream, in place
  static void polar(const PolarJob&, Executor);
  static Index nms(const NmsJob&, Executor);  // returns how many rows are kept

  static Index column_chunks(Index batches, Index n, Index m);  // into how many parts a row's pairs are counted
  static void count_pairs(const SparseJob&, Executor);
  static void list_pairs(const SparseJob&, Executor);
};

}  // namespace rotloss::cuda
