"""The scores as Markdown, with a 95% interval for GWD's gain."""

from collections.abc import Mapping
from math import hypot, sqrt
from statistics import NormalDist, mean, stdev
from typing import NamedTuple

import numpy as np

from benchmarks.gwd_study.results import METRICS, RUNS, SEEDS, Run, Scores

_NORMAL_QUANTILE = NormalDist().inv_cdf(0.975)
_STUDENT_QUANTILE = 4.303  # the same for two degrees of freedom, that is for three seeds


class Gain(NamedTuple):
    """GWD's score less SmoothL1's, and the half-widths of its 95% interval that two kinds of chance account for."""

    by_seed: list[float]
    from_seeds: float
    from_scenes: float

    @property
    def interval(self) -> tuple[float, float]:
        """For other seeds and other scenes at once. Adding the half-widths in quadrature errs on the wide side."""
        half_width = hypot(self.from_seeds, self.from_scenes)
        return mean(self.by_seed) - half_width, mean(self.by_seed) + half_width


def gain(results: Mapping[Run, Scores], metric: str) -> Gain:
    pairs = [(results[Run("smooth_l1", seed)], results[Run("gwd", seed)]) for seed in SEEDS]
    by_seed = [gwd.measured[metric] - baseline.measured[metric] for baseline, gwd in pairs]
    by_sample = np.mean([np.subtract(gwd.resampled[metric], baseline.resampled[metric]) for baseline, gwd in pairs], 0)
    from_seeds = _STUDENT_QUANTILE * stdev(by_seed) / sqrt(len(by_seed))
    return Gain(by_seed, from_seeds, from_scenes=_NORMAL_QUANTILE * stdev(by_sample.tolist()))


def table(results: Mapping[Run, Scores]) -> str:
    """Until all runs have a score, it is a line that counts them."""
    if missing := set(RUNS) - results.keys():
        return f"{len(RUNS) - len(missing)} of {len(RUNS)} runs are done"
    lines = ["| | SmoothL1 | GWD | Gain | 95% interval | Gain by seed |", "|---" * 6 + "|"]
    for metric, title in METRICS.items():
        difference = gain(results, metric)
        scores = ([results[Run(loss, seed)].measured[metric] for seed in SEEDS] for loss in ("smooth_l1", "gwd"))
        cells = [
            title,
            *(f"{mean(by_seed):.1f}" for by_seed in scores),
            f"{mean(difference.by_seed):+.1f}",
            "{:+.1f} to {:+.1f}".format(*difference.interval),
            ", ".join(f"{points:+.1f}" for points in difference.by_seed),
        ]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)
