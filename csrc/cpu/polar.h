// The polar discretizer: one box at a time, with directions across the lanes.
#pragma once

#include "cpu/memory.h"
#include "geometry/ellipse.h"

namespace rotloss::ROTLOSS_ISA {

template <class T>
void polar_rows(const PolarJob<T>& given, Range rows) {
  using V = Real<T>;
  const PolarJob<T> job = given;
  const Index n = job.samples;
  for (Index i = rows.begin; i < rows.end; ++i) {
    const T* b = job.boxes + 5 * i;
    const auto box = PolarBox<V>::of({b[0], b[1], b[2], b[3], b[4]});
    Moments<V> sums;
    for (Index j = 0; j < n; j += V::kLanes) {
      Direction<V> theta = {load(job.directions + j, n - j), load(job.directions + n + j, n - j)};
      if (n - j < V::kLanes) theta.cos = select((theta.cos == 0) & (theta.sin == 0), V(1), theta.cos);  // padding
      if (job.upstream) {
        box.accumulate(sums, theta, load(job.upstream + i * n + j, n - j));
      } else {
        store(job.out + i * n + j, box.radius(theta), n - j);
      }
    }
    if (job.upstream) {
      store_boxes(job.out + 5 * i, box.gradient({sum_lanes(sums.along), sum_lanes(sums.across), sum_lanes(sums.mixed)}),
                  1);
    }
  }
}

}  // namespace rotloss::ROTLOSS_ISA
