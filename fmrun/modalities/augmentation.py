"""Augmentation that doesn't leak into samples (after Karras et al., arXiv 2206.00364).

The network is told how each example was moved. A sample is asked for as one that wasn't moved at all.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from fmrun.flow.flow import Cond
from fmrun.flow.residuals import moved_with_example

SHIFT, ZOOM, TILT = 0.25, 0.3, math.pi / 6  # at most: as a share of the side, in the logarithm, and in radians


@dataclass(frozen=True)
class LabelledMoves:
    """Mirrors left to right and top to bottom, shifts, zooms and tilts, each with this probability."""

    probability: float
    width = 9  # of cond["augmentation"]

    def __call__(self, x: Tensor, cond: Cond, uniform: Callable[..., Tensor]) -> tuple[Tensor, Cond]:
        chosen = (uniform(5) < self.probability).to(x.dtype)
        amounts = (2 * uniform(4) - 1) * torch.cat([chosen[:, 2:3], chosen[:, 2:]], 1)
        across, down, zoom, tilt = amounts.T
        height, width = x.shape[2:]
        # By whole pixels, so that mirrors and shifts blur nothing.
        across, down = (2 * (SHIFT * side * by).round() / side for side, by in ((width, across), (height, down)))
        cos, sin = (wave(TILT * tilt) * (ZOOM * zoom).exp() for wave in (torch.cos, torch.sin))
        left_right, top_bottom = 1 - 2 * chosen[:, :2].T
        matrix = [
            [left_right * cos, -left_right * sin * height / width, across],
            [top_bottom * sin * width / height, top_bottom * cos, down],
        ]
        grid = F.affine_grid(torch.stack([torch.stack(row, 1) for row in matrix], 1), list(x.shape), False)
        is_moved = chosen.any(1).view(-1, 1, 1, 1)

        def moved(pictures: Tensor) -> Tensor:
            resampled = F.grid_sample(pictures.to(grid), grid, padding_mode="reflection", align_corners=False)
            return torch.where(is_moved, resampled, pictures)

        return moved(x), moved_with_example(cond, moved) | {"augmentation": torch.cat([chosen, amounts], 1)}
