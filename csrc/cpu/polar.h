// The polar discretizer: one box at a time, with directions across the lanes.
#pragma once

#include "cpu/staging.h"
#include "geometry/polar.h"

namespace rotloss::ROTLOSS_ISA {

template <class T>
void polar_directions(const PolarJob& job) {
  constexpr int L = Real<double>::kLanes;
  T* table = static_cast<T*>(job.directions);
  const Index n = job.samples;
  for (Index first = 0; first < n; first += L) {
    const auto theta = polar_direction(lane_numbers<double>() + first, n);
    double cos[L], sin[L];
    store(cos, theta.cos), store(sin, theta.sin);
    for (Index i = 0; i < smaller(L, n - first); ++i) table[first + i] = T(cos[i]), table[n + first + i] = T(sin[i]);
  }
}

template <class T>
void polar_rows(const PolarJob& job, Range rows) {
  using V = Real<T>;
  constexpr int L = V::kLanes;
  const Index n = job.samples, whole = n / L * L, rest = n - whole;
  const T* table = static_cast<const T*>(job.directions);
  // The last, partial register is padded with direction 0 and an upstream of 0.
  T last[3][L] = {};
  for (Index i = 0; i < L; ++i) last[0][i] = i < rest ? table[whole + i] : 1;
  memcpy(last[1], table + n + whole, rest * sizeof(T));
  const Direction<V> last_theta = {load(last[0]), load(last[1])};

  for (Index i = rows.begin; i < rows.end; ++i) {
    const T* b = static_cast<const T*>(job.boxes) + 5 * i;
    const auto box = PolarBox<V>::of({b[0], b[1], b[2], b[3], b[4]});
    if (!job.upstream) {
      T* out = static_cast<T*>(job.out) + i * n;
      for (Index j = 0; j < whole; j += L) store(out + j, box.radius({load(table + j), load(table + n + j)}));
      if (!rest) continue;
      store(last[2], box.radius(last_theta));
      memcpy(out + whole, last[2], rest * sizeof(T));
      continue;
    }
    const T* upstream = static_cast<const T*>(job.upstream) + i * n;
    PolarSums<V> sums;
    for (Index j = 0; j < whole; j += L)
      box.accumulate(sums, {load(table + j), load(table + n + j)}, load(upstream + j));
    if (rest) {
      memcpy(last[2], upstream + whole, rest * sizeof(T));
      box.accumulate(sums, last_theta, load(last[2]));
    }
    const auto gradient = box.gradient(sums, [](V part) { return V(sum_lanes(part)); });
    for (int f = 0; f < 5; ++f) memcpy(static_cast<T*>(job.out) + 5 * i + f, &gradient[f], sizeof(T));
  }
}

}  // namespace rotloss::ROTLOSS_ISA
