"""A score over seeds, and whether two differ by more than their noise."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fmrun.report.variants import Seed

Interval = tuple[float, float]

NOISE_RULE = (
    "by more than the noise: 95% intervals don't overlap, and a t-test over seeds gives p < 0.05, each wherever "
    "it applies. With neither intervals nor several seeds, nothing is bold."
)


@dataclass(frozen=True)
class SeedMean:
    mean: float
    deviation: float | None  # the sample standard deviation over seeds, if there are several
    seeds: int
    interval: Interval | None = None  # the mean of the evaluations' own 95% intervals

    @classmethod
    def of(cls, measurements: Iterable[tuple[Seed, float, Sequence[float] | None]]) -> Self:
        """Measurements of one seed are averaged first: a repeat is not a new seed."""
        repeats = defaultdict(list)
        for seed, value, interval in measurements:
            repeats[seed].append([value, *(interval or (None, None))])
        by_seed = np.array([np.array(each, float).mean(0) for each in repeats.values()])
        mean, low, high = by_seed.mean(0).tolist()
        deviation = float(by_seed[:, 0].std(ddof=1)) if len(by_seed) > 1 else None
        return cls(mean, deviation, len(by_seed), None if math.isnan(low + high) else (low, high))


def estimates(records: Iterable[tuple[Seed, Mapping[str, Any]]]) -> dict[str, SeedMean]:
    """An estimate of each number in the records, with its interval if they have one under "intervals"."""
    measurements = defaultdict(list)
    for seed, record in records:
        for key, value in record.items():
            if isinstance(value, int | float):
                measurements[key].append((seed, value, record.get("intervals", {}).get(key)))
    return {key: SeedMean.of(values) for key, values in measurements.items()}


def differ(first: SeedMean, second: SeedMean) -> bool:
    """Whether they differ as NOISE_RULE says. Intervals hold the noise of scoring, and seeds that of training too."""
    verdicts = []
    if first.interval and second.interval:
        verdicts.append(first.interval[1] < second.interval[0] or second.interval[1] < first.interval[0])
    if max(first.seeds, second.seeds) > 1:
        verdicts.append(abs(first.mean - second.mean) > _least_significant_difference(first, second))
    return bool(verdicts) and all(verdicts)


def _least_significant_difference(first: SeedMean, second: SeedMean) -> float:
    """Welch's. A side with one seed is taken to vary as much as the other does."""
    from scipy.special import stdtrit

    fewer, more = sorted((first, second), key=lambda estimate: estimate.seeds)
    fewer_deviation = more.deviation if fewer.seeds == 1 else fewer.deviation
    variances = np.square(np.array([fewer_deviation, more.deviation], float)) / [fewer.seeds, more.seeds]
    if fewer.seeds == 1 or not variances.any():
        freedom = more.seeds - 1
    else:
        freedom = variances.sum() ** 2 / (variances**2 / [fewer.seeds - 1, more.seeds - 1]).sum()
    return float(stdtrit(freedom, 0.975) * np.sqrt(variances.sum()))
