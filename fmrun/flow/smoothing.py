"""Noise for training examples on a manifold, so that a long run doesn't shrink the density to spikes at them."""

import math

import scipy  # which loads `special` only once it is used
import torch
from torch import Tensor

from fmrun.flow.spheres import Spheres

DEVIATIONS = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0)  # in radians
MOST_LEFT_OUT, MOST_PAIRS, PAIRS_AT_A_TIME = 4000, 3 * 10**7, 2**20
EM_STEPS = 100
SHARE = 0.7  # of each deviation that is added, since a network blurs by itself too


def kernel_weights(space: Spheres, x: Tensor, least: float = 0) -> list[float]:
    """The mixture of the deviations, from `least` up, under which each row of x is likeliest given all the others.

    The rows must be in random order, since only the first are left out.
    """
    if len(x) < 2:
        return [1.0] + [0.0] * (len(DEVIATIONS) - 1)
    rows = torch.arange(min(len(x), MOST_LEFT_OUT, max(200, MOST_PAIRS // len(x))))
    parts = rows.split(1 + PAIRS_AT_A_TIME // len(x))
    likelihoods = torch.cat([log_kernel_sums(space, x.double(), part) for part in parts])
    weights = torch.tensor([float(deviation >= min(least, DEVIATIONS[-1])) for deviation in DEVIATIONS])
    for _ in range(EM_STEPS):
        weights = (likelihoods + weights.log()).softmax(1).mean(0)
    return weights.round(decimals=3).tolist()


def log_kernel_sums(space: Spheres, x: Tensor, rows: Tensor) -> Tensor:
    """(rows, deviations), of von Mises-Fisher kernels at the other rows."""
    factors, half = x.shape[1] // space.width, space.width / 2
    closeness = (x[rows] @ x.T - factors).float()
    closeness[torch.arange(len(rows)), rows] = -math.inf
    nearest = closeness.amax(1)
    closeness -= nearest[:, None]
    sums = []
    for kappa in (deviation**-2 for deviation in DEVIATIONS):
        log_normaliser = math.log((2 * math.pi) ** half * scipy.special.ive(half - 1, kappa) / kappa ** (half - 1))
        total = (kappa * closeness).clamp_(min=-50).exp_().sum(1)  # lower ones give subnormal numbers, which are slow
        sums.append(total.log() + kappa * nearest - factors * log_normaliser)
    return torch.stack(sums, 1).double()


def smoothed(space: Spheres, x: Tensor, deviations: Tensor, uniform: Tensor) -> Tensor:
    """`deviations` is (n, 1), and `uniform` is shaped like x."""
    return space.project(x + SHARE * deviations * torch.special.ndtri(uniform.clamp(1e-7, 1 - 1e-7)))
