"""Paths x_t = a(t) x0 + b(t) x1 + g(t) z, from the source x0 at t=0 to the data x1 at t=1."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import torch
from torch import Tensor

from fmrun.errors import require
from fmrun.flow.formulas import parse_formula
from fmrun.options import default

Triple = tuple[Tensor, Tensor, Tensor]
END_TOLERANCE = 0.01


def probe_times() -> Tensor:
    """Times at which a path's properties are checked, dense near the ends, where paths bend most."""
    return torch.linspace(0, math.pi / 2, 2049, dtype=torch.float64).sin().square()


class Interpolant(ABC):
    """A stochastic interpolant (Albergo et al., arXiv 2303.08797). A new path only defines `coefficients`."""

    @abstractmethod
    def coefficients(self, t: Tensor) -> Triple:
        """(a, b, g), each shaped like t."""

    def rates(self, t: Tensor) -> Triple:
        """(a', b', g'), by autograd unless a path overrides this with a closed form."""
        differentiable = t.requires_grad
        with torch.inference_mode(False), torch.enable_grad():
            t = t if differentiable else t.clone().requires_grad_()
            a, b, g = (
                torch.autograd.grad((c + 0 * t).sum(), t, retain_graph=True, create_graph=differentiable)[0]
                for c in self.coefficients(t)
            )
        return a, b, g

    @cached_property
    def noisy(self) -> bool:
        return bool(self.coefficients(probe_times())[2].any())

    def check(self) -> None:
        """Refuse a path that doesn't lead from the source to the data."""
        t = probe_times()
        a, b, g = self.coefficients(t)
        for name, values, ends in (("a", a, (1, 0)), ("b", b, (0, 1)), ("g", g, (0, 0))):
            require(values.isfinite().all(), f"The interpolant's {name}(t) is not finite all over [0, 1].")
            for time, value, wanted in zip((0, 1), values[[0, -1]].tolist(), ends, strict=True):
                require(
                    abs(value - wanted) <= END_TOLERANCE,
                    f"The interpolant has {name}({time}) = {value:.4g}, but it must be {wanted}: "
                    "x_t = a x0 + b x1 + g z starts at the source x0 and ends at the data x1.",
                )
        require((a**2 + b**2 + g**2).min() > 1e-6, "The interpolant's a, b and g all vanish at one time.")


@dataclass(frozen=True)
class Linear(Interpolant):
    """a = 1 - (1 - sigma_min) t, b = t (Lipman et al., arXiv 2210.02747)."""

    sigma_min: float = default("interpolant", "linear", "sigma_min")

    def __post_init__(self) -> None:
        require(0 <= self.sigma_min < 1, f"interpolant.sigma_min={self.sigma_min} must lie in [0, 1).")

    def coefficients(self, t: Tensor) -> Triple:
        return 1 - (1 - self.sigma_min) * t, t, torch.zeros_like(t)

    def check(self) -> None:
        """It misses the data by sigma_min on purpose."""

    def rates(self, t: Tensor) -> Triple:
        return torch.full_like(t, self.sigma_min - 1), torch.ones_like(t), torch.zeros_like(t)


@dataclass(frozen=True)
class Trigonometric(Interpolant):
    """a = cos(pi t / 2), b = sin(pi t / 2)."""

    def coefficients(self, t: Tensor) -> Triple:
        return torch.sin(math.pi / 2 * (1 - t)), torch.sin(math.pi / 2 * t), torch.zeros_like(t)

    def rates(self, t: Tensor) -> Triple:
        a, b, g = self.coefficients(t)
        return -math.pi / 2 * b, math.pi / 2 * a, g


class Diffusion(Interpolant):
    """A variance-preserving path, a = sqrt(1 - b^2)."""

    @abstractmethod
    def signal(self, t: Tensor) -> tuple[Tensor, Tensor]:
        """(b, b')."""

    def coefficients(self, t: Tensor) -> Triple:
        b, _ = self.signal(t)
        return (1 - b**2).clamp(min=0).sqrt(), b, torch.zeros_like(t)

    def rates(self, t: Tensor) -> Triple:
        b, db = self.signal(t)
        return -b * db / (1 - b**2).sqrt(), db, torch.zeros_like(t)


@dataclass(frozen=True)
class VariancePreserving(Diffusion):
    """DDPM's path, with its linear rate (arXiv 2011.13456) or the cosine schedule (arXiv 2102.09672)."""

    schedule: Literal["linear", "cosine"] = default("interpolant", "vp", "schedule")

    def signal(self, t: Tensor) -> tuple[Tensor, Tensor]:
        s = 1 - t
        if self.schedule == "linear":
            b = torch.exp(-(0.1 * s + 9.95 * s**2) / 2)
            return b, b * (0.1 + 19.9 * s) / 2
        speed = math.pi / 2 / 1.008
        top = torch.sin(torch.full_like(t, speed))
        return torch.sin(speed * t) / top, speed * torch.cos(speed * t) / top


class Tabulated(Diffusion):
    """A trained DDPM's own schedule: its step k of N lies at t = 1 - (k + 1) / N, with b linear between."""

    def __init__(self, alphas_cumprod: Sequence[float]) -> None:
        self.knots = torch.tensor([1.0, *alphas_cumprod], dtype=torch.float64).sqrt().flip(0)

    def signal(self, t: Tensor) -> tuple[Tensor, Tensor]:
        self.knots = self.knots.to(t.device)  # once, since a copy makes the host wait for a GPU
        knots, steps = self.knots.to(t.dtype), len(self.knots) - 1
        left = (t * steps).long().clamp(0, steps - 1)
        rise = knots[left + 1] - knots[left]
        return knots[left] + rise * (t * steps - left), rise * steps


@dataclass(frozen=True)
class Bridge(Interpolant):
    """A Brownian bridge: a = 1 - t, b = t, g = sigma sqrt(t (1 - t))."""

    sigma: float = default("interpolant", "bridge", "sigma")

    def __post_init__(self) -> None:
        require(self.sigma > 0, f"interpolant.sigma={self.sigma} must be positive; 0 is interpolant=linear.")

    def coefficients(self, t: Tensor) -> Triple:
        return 1 - t, t, self.sigma * torch.sqrt(t * (1 - t))

    def rates(self, t: Tensor) -> Triple:
        one = torch.ones_like(t)
        return -one, one, self.sigma * (1 - 2 * t) / (2 * torch.sqrt(t * (1 - t)))


Coefficient = str | float | Callable[[Tensor], Tensor]


class Custom(Interpolant):
    """A path from three functions of t, or three formulas such as "cos(pi * t / 2)"."""

    def __init__(self, a: Coefficient, b: Coefficient, g: Coefficient = default("interpolant", "custom", "g")) -> None:
        self.functions = [f if callable(f) else parse_formula(str(f)) for f in (a, b, g)]
        self.check()

    def coefficients(self, t: Tensor) -> Triple:
        a, b, g = (function(t) + torch.zeros_like(t) for function in self.functions)
        return a, b, g
