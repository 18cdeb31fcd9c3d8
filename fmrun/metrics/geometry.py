"""The shape of a flow's trajectories, in model space."""

from statistics import fmean

import torch
from torch import Tensor

from fmrun.flow.couplings import ExactTransport


def measure_paths(states: Tensor) -> dict[str, float]:
    """From states (times, n, ...) at evenly spaced times from 0 to 1, with v taken from their differences:

    transport_cost = E |x1 - x0|^2, path_energy = E integral |v|^2 dt, and
    straightness = E integral |(x1 - x0) - v|^2 dt (Liu et al., arXiv 2209.03003), which is 0 for straight lines.
    """
    x = states.flatten(2).to(torch.float64)
    velocity, displacement = x.diff(dim=0) * (len(x) - 1), x[-1] - x[0]
    return {
        "straightness": float((velocity - displacement).square().sum(2).mean()),
        "path_energy": float(velocity.square().sum(2).mean()),
        "transport_cost": float(displacement.square().sum(1).mean()),
    }


def normalised_path_energy(path_energy: float, x0: Tensor, x1: Tensor) -> float:
    """|path energy - W2^2| / W2^2 (Tong et al., arXiv 2302.00482), for the starts x0 and the real examples x1.

    W2^2 is the mean over as many samples of x0's size as x1 holds, since one alone is off by a percent or two.
    """
    parts = (part for part in x1.split(len(x0)) if len(part) == len(x0))
    optimum = fmean(float((ExactTransport()(x0, part, {}) - part).flatten(1).square().sum(1).mean()) for part in parts)
    return abs(path_energy - optimum) / optimum
