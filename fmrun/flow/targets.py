"""What a network can predict, as weights on (x0, x1, z), and the one conversion between them."""

from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor

from fmrun.flow.interpolants import Interpolant, probe_times
from fmrun.vocabulary import Weighting

Target = Literal["velocity", "data", "noise", "score", "v"]
MARGIN = 1e-3


class Point:
    """A path at times t, also read as x_t = b x1 + s e with s = sqrt(a^2 + g^2) and e = (a x0 + g z) / s.

    `x_t`, `velocity`, `data`, `noise` and so on are those quantities' weights on (x0, x1, z), as (3, *t.shape).
    Pass float64 times: conversions cancel digits near the ends.
    """

    def __init__(self, interpolant: Interpolant, t: Tensor) -> None:
        a, self.b, self.g = interpolant.coefficients(t)
        self.t, self.interpolant = t, interpolant
        self.x_t = torch.stack([a, self.b, self.g])
        self.s = torch.hypot(a, self.g) if interpolant.noisy else a

    def _only(self, index: int) -> Tensor:
        weights = torch.zeros_like(self.x_t)
        weights[index] = 1
        return weights

    @property
    def velocity(self) -> Tensor:
        return torch.stack(self.interpolant.rates(self.t))

    @property
    def data(self) -> Tensor:
        return self._only(1)

    @property
    def z(self) -> Tensor:
        return self._only(2)

    @property
    def noise(self) -> Tensor:
        return (self.x_t - self.b * self.data) / self.s if self.interpolant.noisy else self._only(0)

    @property
    def score(self) -> Tensor:
        return -self.noise / self.s

    @property
    def v(self) -> Tensor:
        """What imported diffusion models call v (Salimans and Ho, arXiv 2202.00512)."""
        return self.b * self.noise - self.s * self.data

    def weights(self, target: Target) -> Tensor:
        return getattr(self, target)

    def split(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        """(p, q) such that p x1 + q e has the same mean given x_t as these weights."""
        return weights[1], (weights * self.noise).sum(0)

    def conversion(self, known: Tensor, wanted: Tensor) -> tuple[Tensor, Tensor]:
        """(alpha, beta) with wanted = alpha x_t + beta known, by solving two equations for x1 and e."""
        p, q = self.split(known)
        p_wanted, q_wanted = self.split(wanted)
        determinant = self.b * q - self.s * p
        return (p_wanted * q - q_wanted * p) / determinant, (q_wanted * self.b - p_wanted * self.s) / determinant


def gains_signal(interpolant: Interpolant) -> bool:
    """Whether b / s rises throughout, without which x_t and a prediction don't determine x1 and e."""
    point = Point(interpolant, probe_times()[8:-8])
    positive = (point.s > 0).all() and (point.b > 0).all()
    return bool(positive and (torch.atan2(point.b, point.s).diff() > 0).all())


def safe_interval(interpolant: Interpolant, target: Target) -> tuple[float, float]:
    """The times at which the target, and what it converts to, are finite: for training and sampling alike."""
    if interpolant.noisy:
        return MARGIN, 1 - MARGIN
    ends = Point(interpolant, torch.tensor([0.0, 1.0], dtype=torch.float64))
    known = ends.weights(target)
    terms = [*known]
    for wanted in (ends.velocity, ends.data, ends.noise):
        terms += ends.conversion(known, wanted)
    start, end = (torch.stack(terms).abs() < 1e6).all(0).tolist()
    return 0.0 if start else MARGIN, 1.0 if end else 1 - MARGIN


def converted_error(point: Point, target: Target, into: Target) -> Tensor:
    return point.conversion(point.weights(target), point.weights(into))[1] ** 2


# Factors on the squared error in the target, given the scale of the network's output.
WEIGHTINGS: dict[Weighting, Callable[[Point, Target, Tensor], Tensor | float]] = {
    # The score's variance is unbounded at t=1, so its plain error is weighted by s^2.
    "target": lambda point, target, scale: point.s**2 if target == "score" else 1.0,
    "unit": lambda point, target, scale: scale**-2,
    "velocity": lambda point, target, scale: converted_error(point, target, "velocity"),
    "min_snr": lambda point, target, scale: (
        converted_error(point, target, "data") * ((point.b / point.s) ** 2).clamp(max=5)
    ),
}
