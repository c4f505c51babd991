// The step that follows NMS in a job that asks for fused boxes.
#pragma once

#include "engine/jobs.h"

namespace rotloss::cpu {

bool views_are_in_range(const NmsJob& job);

// Fills job.fused and job.fused_scores. job.keep holds `kept_count` rows. `removers` has the row that removed each row,
// and -1 for one that nothing removed; it is overwritten.
void fuse_clusters(const NmsJob& job, Index kept_count, Index* removers);

}  // namespace rotloss::cpu
