"""Products of unit spheres, in the coordinates of the space around them. A torus is a product of circles."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

TINY = 1e-12
NO_DIRECTION = 1e-6  # the length below which a difference of unit vectors is all rounding


@dataclass(frozen=True)
class Spheres:
    """A point (..., factors x width) is a unit vector for each factor. A factor that is all zeros stays so."""

    width: int  # 2 for circles, and 3 for the sphere

    @property
    def log_volume(self) -> float:
        """Of one factor."""
        return math.log(2 * math.pi ** (self.width / 2) / math.gamma(self.width / 2))

    def factors(self, x: Tensor) -> Tensor:
        return x.unflatten(-1, (-1, self.width))

    def radii(self, x: Tensor) -> Tensor:
        """For each coordinate, the length of its factor."""
        x = self.factors(x)
        return length(x).expand_as(x).flatten(-2)

    def project(self, x: Tensor) -> Tensor:
        """The nearest point. That of standard normal noise is uniform."""
        return x / self.radii(x)

    def tangent(self, x: Tensor, v: Tensor) -> Tensor:
        """The part of v that lies along the manifold at x."""
        x, v = self.factors(x), self.factors(v)
        return (v - dot(x, v) * x).flatten(-2)

    def geodesic(self, start: Tensor, end: Tensor, share: Tensor) -> tuple[Tensor, Tensor]:
        """exp_start(share log_start end) for a share (n,) of the way, and its derivative in that share."""
        start, end = self.factors(start), self.factors(end)
        across = end - dot(start, end) * start
        angle = torch.atan2(length(across), dot(start, end))  # acos would lose half the digits near 0 and pi
        # Between antipodes every direction is as short, and none stands out. Any axis that isn't theirs gives one.
        axis = torch.zeros_like(start).scatter_(-1, start.abs().argmin(-1, keepdim=True), 1)
        across = torch.where(length(across) > NO_DIRECTION, across, axis)
        across = across - dot(start, across) * start
        direction, turn = across / length(across), share[:, None, None] * angle
        point, heading = turn.cos() * start + turn.sin() * direction, turn.cos() * direction - turn.sin() * start
        return point.flatten(-2), (angle * heading).flatten(-2)

    def centred_costs(self, x0: Tensor, x1: Tensor) -> Tensor:
        """Squared geodesic distances up to a constant per row and per column, which no plan depends on."""
        first, second = (self.factors(self.project(x.double())).unbind(1) for x in (x0, x1))
        cost = x0.new_zeros(len(x0), len(x1), dtype=torch.float64)
        for a, b in zip(first, second, strict=True):
            cost += (a @ b.T).clamp_(-1, 1).acos_().square_()
        cost -= cost.mean(0)
        return cost.sub_(cost.mean(1, keepdim=True))


def dot(x: Tensor, y: Tensor) -> Tensor:
    return (x * y).sum(-1, keepdim=True)


def length(x: Tensor) -> Tensor:
    """Never 0, so that it divides, and has a gradient."""
    return (dot(x, x) + TINY**2).sqrt()
