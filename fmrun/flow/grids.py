"""Time grids from 0 to 1."""

import torch
from torch import Tensor

from fmrun.flow.interpolants import Interpolant
from fmrun.flow.straighten import PathTime, linear_time

LOG_RATIO_LIMIT = 5.0
LAST_LEVEL_IN_DIFFUSERS = 1e-3


def shifted(level: Tensor, shift: float) -> Tensor:
    return shift * level / (1 + (shift - 1) * level)


def shifted_grid(steps: int, shift: float = 1.0) -> Tensor:
    """Uniform noise levels 1 - t, each moved to k s / (1 + (k - 1) s). Above 1, more steps fall near noise."""
    return 1 - shifted(torch.linspace(1, 0, steps + 1, dtype=torch.float64), shift)


def diffusers_grid(steps: int, shift: float = 1.0) -> Tensor:
    """That of its flow matching scheduler, whose last step is a tiny one, from a level that it shifts twice."""
    last = float(shifted(torch.tensor(LAST_LEVEL_IN_DIFFUSERS, dtype=torch.float64), shift))
    levels = shifted(torch.linspace(1, last, steps, dtype=torch.float64), shift)
    return 1 - torch.cat([levels, levels.new_zeros(1)])


def logsnr_grid(interpolant: Interpolant, steps: int, shift: float = 1.0) -> Tensor:
    """Even steps in log(b / s), which is infinite at most paths' ends and so is cut off there."""
    ends = torch.tensor([0.0, 1.0], dtype=torch.float64)
    first, last = linear_time(interpolant, ends).logit().clamp(-LOG_RATIO_LIMIT, LOG_RATIO_LIMIT)
    grid = PathTime(interpolant)(torch.lerp(first, last, shifted_grid(steps, shift)).sigmoid())
    grid[[0, -1]] = ends
    return grid
