"""Distributions of training times, as quantile functions, so that a batch's times can be stratified."""

import math
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from fmrun.errors import require
from fmrun.options import default


class Times(Protocol):
    def __call__(self, u: Tensor, /) -> Tensor:
        """Times in [0, 1] from uniform draws."""


@dataclass(frozen=True)
class Uniform:
    def __call__(self, u: Tensor) -> Tensor:
        return u


@dataclass(frozen=True)
class LogitNormal:
    """logit(t) ~ N(mean, std^2) (Esser et al., arXiv 2403.03206). A negative mean favours noise."""

    mean: float = default("time", "logit_normal", "mean")
    std: float = default("time", "logit_normal", "std")

    def __post_init__(self) -> None:
        require(self.std > 0, f"time.std={self.std} must be positive.")

    def __call__(self, u: Tensor) -> Tensor:
        return torch.sigmoid(self.mean + self.std * torch.special.ndtri(u))


@dataclass(frozen=True)
class UShaped:
    """Density proportional to cosh(sharpness (t - centre)) (after Lee et al., arXiv 2405.20320)."""

    sharpness: float = default("time", "u_shaped", "sharpness")
    centre: float = default("time", "u_shaped", "centre")

    def __post_init__(self) -> None:
        require(0 < self.sharpness <= 100, f"time.sharpness={self.sharpness} must lie in (0, 100].")
        require(0 <= self.centre <= 1, f"time.centre={self.centre} must lie in [0, 1].")

    def __call__(self, u: Tensor) -> Tensor:
        low, high = (math.sinh(self.sharpness * (end - self.centre)) for end in (0, 1))
        return self.centre + torch.asinh(low + u * (high - low)) / self.sharpness
