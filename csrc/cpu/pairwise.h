// Pairwise IoU, tile by tile. A tile's boxes are prepared once, on the stack, and one box at a time meets a register
// of the others.
#pragma once

#include "cpu/memory.h"

namespace rotloss::ROTLOSS_ISA {

template <class T, std::size_t N>
struct Tile {
  alignas(64) T fields[8][N + 16];  // the spare room keeps the fields from sharing cache sets
  Index count;

  Tile(const T* boxes, Range rows) : count(rows.end - rows.begin) {
    for (Index i = 0; i < count; i += Real<T>::kLanes) {
      store_prepared(fields, i, prepare(load_boxes(boxes + 5 * (rows.begin + i), count - i)));
    }
  }
};

template <bool LanesOverB, class T>
void fill_tile(const Tile<T, cpu::kTileSingles>& singles, const Tile<T, cpu::kTileLanes>& lanes, bool over_a, T* out,
               Index row_stride) {
  using V = Real<T>;
  const Index count = lanes.count;
  for (Index i = 0; i < singles.count; ++i) {
    const auto one = repeat_prepared(singles.fields, i);
    for (Index j = 0; j < count; j += V::kLanes) {
      const auto many = load_prepared(lanes.fields, j);
      const auto near = may_meet(one, many);
      V iou = 0;
      if (V::any(near))
        iou = only(near, LanesOverB ? prepared_overlap(one, many, over_a) : prepared_overlap(many, one, over_a));
      if constexpr (LanesOverB) {
        store(out + i * row_stride + j, iou, count - j);
      } else {
        T column[V::kLanes];
        store(column, iou);
        for (Index k = 0; k < V::kLanes && k < count - j; ++k) out[(j + k) * row_stride + i] = column[k];
      }
    }
  }
}

template <class T>
void overlap_tile(const PairwiseJob<T>& job, Index batch, Range a, Range b, bool lanes_over_b) {
  const T *boxes_a = job.a + 5 * batch * job.n, *boxes_b = job.b + 5 * batch * job.m;
  T* out = job.out + (batch * job.n + a.begin) * job.m + b.begin;
  if (lanes_over_b) {
    fill_tile<true, T>({boxes_a, a}, {boxes_b, b}, job.over_a, out, job.m);
  } else {
    fill_tile<false, T>({boxes_b, b}, {boxes_a, a}, job.over_a, out, job.m);
  }
}

// Each owner's gradient is summed by one thread in a fixed order.
template <bool ByA, class T>
void sum_gradients(const PairwiseJob<T>& job, Index batch, Range rows) {
  using V = Real<T>;
  const Index owner_count = ByA ? job.n : job.m, other_count = ByA ? job.m : job.n;
  const Index owner_stride = ByA ? job.a_stride : job.b_stride, other_stride = ByA ? job.b_stride : job.a_stride;
  const Tile<T, cpu::kTileSingles> owners((ByA ? job.a : job.b) + 5 * batch * owner_count, rows);
  const T* upstream = job.upstream + batch * job.batch_stride + rows.begin * owner_stride;
  T* out = job.out + 5 * (batch * owner_count + rows.begin);
  for (Index i = 0; i < 5 * owners.count; ++i) out[i] = 0;

  for (Index first = 0; first < other_count; first += cpu::kTileLanes) {
    const Index last = other_count - first < cpu::kTileLanes ? other_count : first + cpu::kTileLanes;
    const Tile<T, cpu::kTileLanes> others((ByA ? job.b : job.a) + 5 * batch * other_count, {first, last});
    for (Index i = 0; i < owners.count; ++i) {
      const auto one = repeat_prepared(owners.fields, i);
      Box<V> sum = {0, 0, 0, 0, 0};
      bool touched = false;
      for (Index j = 0; j < others.count; j += V::kLanes) {
        const auto many = load_prepared(others.fields, j);
        if (!V::any(may_meet(one, many))) continue;
        const V g =
            load_strided(upstream + i * owner_stride + (first + j) * other_stride, other_stride, others.count - j);
        if (!V::any(g != 0)) continue;
        add_overlap_gradient<ByA>(sum, ByA ? one : many, ByA ? many : one, job.over_a, g);
        touched = true;
      }
      if (!touched) continue;
      const V fields[5] = {sum.x, sum.y, sum.w, sum.h, sum.angle};
      for (int f = 0; f < 5; ++f) out[5 * i + f] += static_cast<T>(sum_lanes(fields[f]));
    }
  }
}

template <class T>
void overlap_gradient(const PairwiseJob<T>& job, Index batch, Range owners) {
  job.pass == Pass::grad_a ? sum_gradients<true>(job, batch, owners) : sum_gradients<false>(job, batch, owners);
}

}  // namespace rotloss::ROTLOSS_ISA
