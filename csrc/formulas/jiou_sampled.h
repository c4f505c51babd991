// JIoU by the paper's sum over n directions: sum(min(rho_p^2, rho_t^2)) / sum(max(rho_p^2, rho_t^2)).
#pragma once

#include "geometry/ellipse.h"
#include "shapes/rectangles.h"
#include "terms/jiou.h"

namespace rotloss::ROTLOSS_ISA {

struct JiouSampled : On<Rectangles> {
  static constexpr bool kWiden = true, kShareable = true;

  template <class T>
  struct Options : JiouOptions<T> {
    int n;

    template <class Visitor>
    void each(Visitor option) {
      JiouOptions<T>::each(option);
      option("n", n, kSamples);
    }
  };

  static Index cost(const Options<double>& options) { return 2 + options.n / 32; }

  // Directions on either side of one evaluation of sine and cosine. A CUDA thread keeps them in registers.
  static constexpr int kFan = ROTLOSS_BYTES ? 12 : 3;
  // Directions summed apart, which bounds the rounding error for a large n.
  static constexpr int kRun = 160 * kFan;

  // Over the directions in which one ellipse is the inner, or the outer: the sum of rho^2, and two of the moments with
  // weight rho^4. The third follows, as along^2 + across^2 = 1 / rho^2.
  template <class V>
  struct Part {
    V area = 0, along = 0, mixed = 0;

    ROTLOSS_INLINE void add(typename V::Mask where, V rho2, const Ray<V>& ray) {
      const V weighted = rho2 * rho2 * ray.along;
      area = select(where, area + rho2, area);
      along = select(where, fma(weighted, ray.along, along), along);
      mixed = select(where, fma(weighted, ray.across, mixed), mixed);
    }
    ROTLOSS_INLINE Part plus(V k, const Part& more) const {
      return {fma(k, more.area, area), fma(k, more.along, along), fma(k, more.mixed, mixed)};
    }
    template <class Team>
    ROTLOSS_INLINE void sum_over(Team team) {
      area = team.sum(area), along = team.sum(along), mixed = team.sum(mixed);
    }
    ROTLOSS_INLINE Moments<V> moments() const { return {along, area - along, mixed}; }
  };

  template <class V>
  struct Sums {
    Part<V> pred_low, pred_high, target_low, target_high;

    ROTLOSS_INLINE void add(const Ray<V>& p, const Ray<V>& t) {
      const V qp = p.inverse_square_radius(), qt = t.inverse_square_radius(), both = 1 / (qp * qt);
      const auto inside = qp > qt, outside = qp <= qt;
      pred_low.add(inside, qt * both, p);
      pred_high.add(outside, qt * both, p);
      target_low.add(outside, qp * both, t);
      target_high.add(inside, qp * both, t);
    }
    ROTLOSS_INLINE void add(const Sums& more) {
      *this = {pred_low.plus(1, more.pred_low), pred_high.plus(1, more.pred_high), target_low.plus(1, more.target_low),
               target_high.plus(1, more.target_high)};
    }
  };

  template <class V, unsigned Wrt, class T, class Team = Alone>
  static ROTLOSS_INLINE auto value(const Pair<V, Wrt>& q, const Options<T>& options, Team team = {}) {
    const Ellipse<V> target = {1 / q.t1.value, 1 / q.t2.value, q.target_axis};
    const auto pred = Ellipse<V>{1 / q.p1.value, 1 / q.p2.value, q.target_axis}.seen_from({q.c.value, -q.s.value});

    // rho has period pi, so the n directions are `count` evenly spaced ones in half a turn, once or twice each.
    const int n = options.n, count = n % 2 ? n : n / 2;
    const V step = V(kPi) / count;
    Direction<V> fan[kFan];
    for (int i = 0; i < kFan; ++i) fan[i] = direction(step * (V(i) + 0.5));

    // The team's members take fans in turn.
    constexpr int run_stride = kRun * Team::kSize, fan_stride = 2 * kFan * Team::kSize;
    Sums<V> sums;
    for (int run = 2 * kFan * team.member(); run < count; run += run_stride) {
      Sums<V> part;
      for (int first = run; first < count && first < run + run_stride; first += fan_stride) {
        // Directions that mirror each other about the origin share their products.
        const int here = count - first < 2 * kFan ? count - first : 2 * kFan, before = here / 2;
        const auto origin = direction(step * (V(first + before - count / 2) - 0.5));
        const auto p = pred.seen_from(origin), t = target.seen_from(origin);
        // A fixed count lets NVRTC unroll the loop. With SIMD it is quicker rolled.
        for (int i = 0; i < (ROTLOSS_BYTES ? before : kFan); ++i) {
          if (i >= before) continue;
          part.add(p.ray(fan[i]), t.ray(fan[i]));
          part.add(p.template ray<-1>(fan[i]), t.template ray<-1>(fan[i]));
        }
        if (here % 2) {
          const auto last = direction(step * (V(before) + 0.5));
          part.add(p.ray(last), t.ray(last));
        }
      }
      sums.add(part);
    }
    sums.pred_low.sum_over(team), sums.pred_high.sum_over(team);
    sums.target_low.sum_over(team), sums.target_high.sum_over(team);

    // dJ = (d low - J d high) / high, and d rho^2 = 2 rho^4 d(-1 / (2 rho^2)).
    const V high = sums.pred_high.area + sums.target_high.area, k = 2 / high;
    const V j = (sums.pred_low.area + sums.target_low.area) / high;
    const auto p = sums.pred_low.plus(-j, sums.pred_high).moments();
    const auto t = sums.target_low.plus(-j, sums.target_high).moments();
    const auto ratio =
        chain(j, k * pred.by_r1(p), q.p1, k * pred.by_r2(p), q.p2, k * pred.by_angle(p), q.turn + q.heading,
              k * target.by_r1(t), q.t1, k * target.by_r2(t), q.t2, k * target.by_angle(t), q.heading);
    return jiou_from_ratio(q, ratio, options);
  }
};

}  // namespace rotloss::ROTLOSS_ISA
