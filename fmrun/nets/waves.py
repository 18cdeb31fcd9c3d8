"""Inputs for sharp densities in few dimensions, whose structure spans many scales."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

FINEST = 1e-3  # the least noise level, 1 - t, that is told from 0
HIGHEST_FREQUENCY, FADING = 512, 1.5


class Waves(nn.Module):
    """Of x along random directions. Each fades in as the noise level falls below its wavelength.

    Until then a wave is only noise to the network, and one that learns from it memorises its examples.
    """

    directions: Tensor
    frequencies: Tensor

    def __init__(self, values: int, count: int) -> None:
        super().__init__()
        self.register_buffer("directions", F.normalize(torch.randn(count, values)))
        self.register_buffer("frequencies", HIGHEST_FREQUENCY ** torch.linspace(0, 1, count), persistent=False)

    def forward(self, x: Tensor, t: Tensor) -> Tensor:
        with torch.autocast(x.device.type, enabled=False):
            angles = x @ (self.directions.T * self.frequencies)
        strength = (FADING * (t[:, None] - 1) * self.frequencies).clamp(min=-15).exp()  # clear of subnormal numbers
        return torch.cat([strength * angles.cos(), strength * angles.sin()], 1)


def logarithmic(t: Tensor) -> Tensor:
    """A time in [0, 1] in which each halving of the noise level takes as long."""
    return ((1 - t + FINEST) / (1 + FINEST)).log() / math.log(FINEST / (1 + FINEST))
