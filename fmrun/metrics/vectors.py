"""Flattened examples, made fit for classifiers and for searches."""

from functools import cache

import numpy as np
import torch
from torch import Tensor

# In robust deviations. Smaller differences, such as those from saving as float32, are not held against samples.
TOLERANCE = 1e-3


class RobustScale:
    """Each column as asinh((x - median) / deviation), so that neither an outlier nor a spike hides the rest."""

    def __init__(self, real: Tensor) -> None:
        self.median = real.median(0).values
        gaps = (real - self.median).abs_()
        typical = gaps.masked_fill_(gaps == 0, torch.nan).nanmedian(0).values
        self.deviation = (typical / 0.6745).nan_to_num(1.0)

    def __call__(self, x: Tensor) -> Tensor:
        return (x - self.median).div_(self.deviation).clamp_(-1e30, 1e30).asinh_()


def noise_like(x: Tensor, random: np.random.Generator) -> Tensor:
    return torch.from_numpy(random.standard_normal(tuple(x.shape), np.float32))


def sketch(x: Tensor, width: int) -> Tensor:
    """At most `width` signed sums of x's columns, which nearly keep distances in proportion (a count sketch)."""
    if x.shape[1] <= width:
        return x
    buckets, weights = _hashes(x.shape[1], width)
    return x.new_zeros(len(x), width).index_add_(1, buckets, x * weights)


@cache
def _hashes(columns: int, width: int) -> tuple[Tensor, Tensor]:
    random = np.random.RandomState(0)  # its stream is frozen
    buckets = random.permutation(columns) % width
    weights = random.choice([-1, 1], columns) * (width / columns) ** 0.5
    return torch.from_numpy(buckets), torch.from_numpy(weights).float()
