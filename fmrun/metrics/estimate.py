"""Scores that know their own sampling error."""

import math
from collections.abc import Callable, Sequence
from statistics import fmean, stdev
from typing import Self

import numpy as np
from torch import Tensor

Z = 1.96  # standard errors to each side of a 95% interval
PARTS, STUDENT_T = 8, 2.365  # the 97.5% quantile for PARTS - 1 degrees of freedom


class Estimate(float):
    """A number with its standard error."""

    error: float

    def __new__(cls, value: float, error: float = 0.0) -> Self:
        estimate = super().__new__(cls, value)
        estimate.error = error
        return estimate

    @classmethod
    def from_influence(cls, value: float, *influences: Tensor | np.ndarray) -> Self:
        """The delta method: `value` moves as the sum of the means of these terms, one per example of each set."""
        terms = (np.asarray(each.cpu() if isinstance(each, Tensor) else each, np.float64) for each in influences)
        return cls(value, math.sqrt(sum(each.var(ddof=1) / len(each) for each in terms if len(each) > 1)))

    @classmethod
    def share(cls, hits: float, trials: float) -> Self:
        """Agresti and Coull's error, which isn't 0 when none or all are hits."""
        middle = (hits + 2) / (trials + 4)
        return cls(hits / trials, math.sqrt(middle * (1 - middle) / (trials + 4)))

    @classmethod
    def mean(cls, parts: Sequence[Estimate], independent: int) -> Self:
        """The mean of estimates, of which only `independent` share no examples."""
        return cls(fmean(parts), math.sqrt(fmean(part.error**2 for part in parts) / independent))

    def root(self) -> Estimate:
        root = math.sqrt(max(self, 0))
        return Estimate(root, min(self.error / (2 * root), math.sqrt(self.error)) if root else 0.0)

    def exceeds(self, other: Estimate, errors: float = Z) -> bool:
        """Whether it is larger by more than the noise in both."""
        return self - other > errors * math.hypot(self.error, other.error)


def subsampled(value: float, metric: Callable[[Tensor, Tensor], float], x: Tensor, y: Tensor) -> Estimate:
    """`value`, which is metric(x, y), with an error from the metric's spread over disjoint parts of both sets."""
    if min(len(x), len(y)) < 2 * PARTS:
        return Estimate(value, value)  # too few to tell it from nothing
    spread = stdev(metric(x[start::PARTS], y[start::PARTS]) for start in range(PARTS))
    return Estimate(value, spread / math.sqrt(PARTS) * STUDENT_T / Z)


def area_under_curve(low: np.ndarray, high: np.ndarray) -> Estimate:
    """P(a value of `high` is above one of `low`), with ties counting half, and DeLong's error."""

    def share_below(values: np.ndarray, others: np.ndarray) -> np.ndarray:
        ordered = np.sort(others)
        return (ordered.searchsorted(values) + ordered.searchsorted(values, "right")) / (2 * len(others))

    above = share_below(high, low)
    area = Estimate.from_influence(float(above.mean()), above, share_below(low, high))
    # A handful of values can all fall on one side by luck, where DeLong's error is 0.
    return Estimate(area, math.hypot(area.error, 0.5 / min(len(low), len(high))))
