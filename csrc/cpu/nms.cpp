// Orders boxes for NMS: by score, into groups by label, and within a group along a space-filling curve.
#include <cmath>
#include <utility>

#include "cpu/backend.h"
#include "cpu/fusion.h"
#include "cpu/ordering.h"
#include "cpu/runtime.h"

namespace rotloss::cpu {
namespace {

template <class T>
Index suppress(const NmsJob& job, int threads) {
  const NmsKernel kernel = kernels(job.is_double).nms(job.formula);
  const Boxes<T> boxes = {static_cast<const T*>(job.boxes), kernel.layout.width, kernel.layout.axes};
  Index* const keep = job.keep;
  const auto items = allocate<Item>(job.rows), spare = allocate<Item>(job.rows);
  Index count = 0;  // of the valid rows
  for (Index row = 0; row < job.rows; ++row) {
    if (is_finite(boxes[row], boxes.width) && !std::isnan(score_of(job, row)))
      items[count++] = {score_key(score_of(job, row)), row};
  }
  sort(items.get(), spare.get(), count);
  // For now `keep` holds all valid rows, best first.
  for (Index i = 0; i < count; ++i) keep[i] = items[i].index;
  if (job.labels) {
    for (Index i = 0; i < count; ++i) items[i].key = job.labels[items[i].index];
    sort(items.get(), spare.get(), count);
  }

  // A box alone in its label is kept. Each other group gets a tree.
  std::vector<Index> begins, sizes;
  ScratchVector<char> is_kept(job.rows);
  for (Index begin = 0, end = job.labels ? 0 : count; begin < count; begin = end) {
    while (end < count && items[end].key == items[begin].key) ++end;
    if (end - begin == 1) {
      is_kept[items[begin].index] = 1;
    } else {
      begins.push_back(begin), sizes.push_back(end - begin);
    }
  }
  const Forest forest(kernel.layout, sizes);
  const auto rows = allocate<Index>(count), slots = allocate<Index>(count);
  // The row that removed each row; and the same by slot, with a gap after each group for the rest of its last leaf.
  ScratchVector<Index> removers(job.fused ? job.rows : 0, -1);
  ScratchVector<Index> removers_by_slot(job.fused ? count + kFanOut * sizes.size() : 0, -1);

  parallel_for(static_cast<Index>(sizes.size()), 1, count < 1024 ? 1 : threads,
               [&](Index number, InterruptWatch& watch) {
                 const Index begin = begins[number], size = sizes[number];
                 Item* group = &items[begin];
                 Index *group_rows = &rows[begin], *group_slots = &slots[begin];
                 // group_slots holds each rank's row while the boxes are sorted, and gets the rank's slot afterwards.
                 for (Index rank = 0; rank < size; ++rank) group_slots[rank] = group[rank].index;
                 sort_spatially(boxes, group_slots, size, group, &spare[begin]);
                 for (Index slot = 0; slot < size; ++slot)
                   group_rows[slot] = std::exchange(group_slots[group[slot].index], slot);
                 Index* const group_removers = job.fused ? &removers_by_slot[begin + kFanOut * number] : nullptr;
                 kernel.run({&job, forest.tree(number, job.boxes, boxes.width, group_rows, size), group_slots,
                             is_kept.data(), group_removers, &watch});
                 for (Index slot = 0; slot < size && job.fused; ++slot)
                   removers[group_rows[slot]] = group_removers[slot];
               });
  Index kept_count = 0;
  for (Index i = 0; i < count; ++i) {  // without a branch, which could not be guessed
    const Index row = keep[i];
    keep[kept_count] = row;
    kept_count += is_kept[row];
  }
  if (job.fused) fuse_clusters(job, kept_count, removers.data());
  return kept_count;
}

}  // namespace

Index Backend::nms(const NmsJob& job, int threads) {
  if (job.views && !views_are_in_range(job)) return -1;
  return job.is_double ? suppress<double>(job, threads) : suppress<float>(job, threads);
}

}  // namespace rotloss::cpu
