"""Time grids from 0 to 1."""

import torch
from torch import Tensor

from fmrun.flow.interpolants import Interpolant
from fmrun.flow.straighten import PathTime, linear_time

LOG_RATIO_LIMIT = 5.0


def shifted_grid(steps: int, shift: float = 1.0) -> Tensor:
    """Uniform noise levels 1 - t, each moved to k s / (1 + (k - 1) s). Above 1, more steps fall near noise."""
    level = torch.linspace(1, 0, steps + 1, dtype=torch.float64)
    return 1 - shift * level / (1 + (shift - 1) * level)


def logsnr_grid(interpolant: Interpolant, steps: int, shift: float = 1.0) -> Tensor:
    """Even steps in log(b / s), which is infinite at most paths' ends and so is cut off there."""
    ends = torch.tensor([0.0, 1.0], dtype=torch.float64)
    first, last = linear_time(interpolant, ends).logit().clamp(-LOG_RATIO_LIMIT, LOG_RATIO_LIMIT)
    grid = PathTime(interpolant)(torch.lerp(first, last, shifted_grid(steps, shift)).sigmoid())
    grid[[0, -1]] = ends
    return grid
