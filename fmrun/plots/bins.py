"""Ranges and histogram bins that outliers and spikes don't spoil."""

import math

import numpy as np

BINS = 40


def usual_range(*groups: np.ndarray) -> tuple[float, float]:
    """The lowest and highest values of these groups, without each group's far outliers."""
    ends = []
    for values in groups:
        distinct = np.unique(values[np.isfinite(values)]).astype(np.float64)  # a spike counts once
        if len(distinct):
            low, high = np.quantile(distinct, [0.05, 0.95])
            reach = 2 * (high - low)
            ends += list(distinct[(distinct >= low - reach) & (distinct <= high + reach)][[0, -1]])
    return (float(min(ends)), float(max(ends))) if ends else (0.0, 0.0)


def common_edges(reference: np.ndarray, other: np.ndarray) -> np.ndarray:
    """About BINS even bins over both. If the reference is whole numbers, they are spread evenly over the bins."""
    low, high = usual_range(reference, other)
    if low == high:
        margin = max(0.5, abs(low) * 1e-9)
        return np.linspace(low - margin, high + margin, BINS)  # an odd number of bins puts the value in the middle
    finite = reference[np.isfinite(reference)]
    if high - low < 1 or not np.array_equal(finite, finite.round()):
        return np.linspace(low, math.nextafter(high, math.inf), BINS + 1)  # a bin leaves out its upper edge
    width = (high - low) / BINS
    width = math.ceil(width) if width > 1 else 1 / math.floor(1 / width)
    offset = min(width, 1) / 2
    low = math.floor((low + offset) / width) * width - offset
    return low + width * np.arange(math.floor((high - low) / width) + 2)


def shares(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """The share of the values below the edges, in each bin, and above the edges. Missing values are in none."""
    places = np.searchsorted(edges, values[~np.isnan(values)], side="right")
    return np.bincount(places, minlength=len(edges) + 1) / len(values)
