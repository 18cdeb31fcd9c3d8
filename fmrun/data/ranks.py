"""A numeric column as a standard normal, through its ranks.

A value that recurs owns an interval of the normal. So bounds, whole numbers, spikes, gaps and outliers need no rule of
their own: drawn evenly from their intervals, values are exactly normal, and any normal decodes to a possible value.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy  # which loads `special` only once it is used

MOST_LISTED = 2000  # distinct values
RARELY_NEW = 0.01  # the chance that another row would hold a value that none has yet
FEWEST_IN_A_SPIKE = 3


@dataclass(frozen=True, eq=False)
class Ranks:
    """z is linear in x between knots. x counts steps if the column lies on a grid, and is in its own units if not."""

    x: np.ndarray  # never falling. Two equal ones are the ends of a spike
    z: np.ndarray  # rising
    step: float

    @classmethod
    def fit(cls, values: np.ndarray, step: float) -> Self:
        distinct, counts = np.unique(np.round(values / step) if step else values, return_counts=True)
        singles = int((counts == 1).sum())
        # By Good and Turing, new values are as likely as those that were seen once. They go in the gaps.
        listed = len(distinct) <= MOST_LISTED and singles < RARELY_NEW * len(values)
        gaps = np.append(np.diff(distinct) > 1 if step else np.ones(len(distinct) - 1, bool), False)
        after = gaps * ((singles + 0.01) / max(1, gaps.sum()) if listed else 1e-3)
        ends = np.cumsum(counts + after) - after
        x = np.stack([distinct - 0.5, distinct + 0.5] if step else [distinct, distinct], 1)
        below = np.stack([ends - counts, ends], 1)
        if not step:
            lone = counts < FEWEST_IN_A_SPIKE
            below[lone] = below[lone].mean(1, keepdims=True)
        below, first = np.unique(below.round(6), return_index=True)  # neighbours share a knot
        x, total = x.ravel()[first], ends[-1] + 1
        if len(x) == 1:  # a lone value is a spike too
            x, below = x.repeat(2), np.array([0, ends[-1]])
        z = scipy.special.ndtri((below + 0.5) / total)
        kept = slice(None) if listed else significant_knots(x, z, below + 0.5, total)
        return cls(x[kept], z[kept], step)

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Self:
        return cls(np.array(state["x"]), np.array(state["z"]), state["step"])

    def state(self) -> dict[str, Any]:
        return {"x": self.x.tolist(), "z": self.z.tolist(), "step": self.step}

    def interval(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The ends in z of each value's interval, which are equal unless it is on a grid or in a spike."""
        x, half = (values / self.step, 0.5) if self.step else (values, 0)
        return self._line(x - half, "left")[0], self._line(x + half, "right")[0]

    def decode(self, z: np.ndarray) -> np.ndarray:
        x = np.interp(z, self.z, self.x)
        return np.round(x.clip(self.x[0] + 0.5, self.x[-1] - 0.5)) * self.step if self.step else x

    @property
    def has_density(self) -> bool:
        """On a grid, a value's density is its probability per step."""
        return bool(np.diff(self.x).all())

    def middle(self, values: np.ndarray) -> np.ndarray:
        """The median of each value's interval."""
        low, high = self.interval(values)
        mirror = np.where(low + high > 0, -1, 1)  # the normal's left tail keeps its digits
        middle = scipy.special.ndtr([mirror * low, mirror * high]).mean(0)
        return mirror * scipy.special.ndtri(middle).clip(-30, 30)

    def log_slope(self, values: np.ndarray) -> np.ndarray:
        """log dz/dx at `middle`, taken over the whole interval on a grid."""
        if not self.step:
            return np.log(self._line(values, "right")[1])
        low, high = self.interval(values)
        low, high = np.where(low + high > 0, (-high, -low), (low, high))
        log_low, log_high = scipy.special.log_ndtr([low, high])
        log_mass = log_high + np.log(-np.expm1(log_low - log_high))
        return log_mass + (self.middle(values) ** 2 + np.log(2 * np.pi)) / 2 - np.log(self.step)

    def _line(self, x: np.ndarray, side: Any) -> tuple[np.ndarray, np.ndarray]:
        """z and its slope. Beyond the knots, it goes on at the column's mean slope."""
        runs, rises = np.diff(self.x), np.diff(self.z)
        outer = rises.sum() / (runs.sum() or 1)
        slopes = np.concatenate([[outer], rises / np.where(runs > 0, runs, np.inf), [outer]])
        segment = np.searchsorted(self.x, x, side)
        knot = (segment - 1).clip(min=0)
        return self.z[knot] + slopes[segment] * (x - self.x[knot]), slopes[segment]


def significant_knots(x: np.ndarray, z: np.ndarray, ranks: np.ndarray, total: float) -> np.ndarray:
    """Split a segment where it misplaces more rows than chance would, as in a Kolmogorov-Smirnov test.

    A knot at every value would put the luck of the draw into the density, and hand out the training values.
    """
    kept, segments = [0, len(x) - 1], [(0, len(x) - 1)]
    while segments:
        first, last = segments.pop()
        if last - first < 2:
            continue
        inner = slice(first + 1, last)
        line = np.interp(x[inner], x[[first, last]], z[[first, last]])
        misplaced = np.abs(total * scipy.special.ndtr(line) - ranks[inner])
        if misplaced.max() > np.sqrt(ranks[last] - ranks[first]):
            worst = first + 1 + int(misplaced.argmax())
            kept.append(worst)
            segments += [(first, worst), (worst, last)]
    return np.sort(kept)
