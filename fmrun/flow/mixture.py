"""Ground truth: a Gaussian mixture's exact density and field on every path from independent normal noise."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from fmrun.flow.flow import Cond, Flow
from fmrun.flow.interpolants import Interpolant
from fmrun.flow.targets import Point, Target


@dataclass(frozen=True, eq=False)
class Mixture:
    """sum_k w_k N(m_k, d_k^2 I), whose marginals are sum_k w_k N(b m_k, V_k I) with V_k = s^2 + b^2 d_k^2."""

    weights: Tensor  # (k,)
    means: Tensor  # (k, dimensions)
    deviations: Tensor  # (k,)

    def sample(self, n: int, generator: torch.Generator | None = None) -> Tensor:
        k = torch.multinomial(self.weights, n, replacement=True, generator=generator)
        noise = torch.randn(n, self.means.shape[1], generator=generator, dtype=self.means.dtype)
        return self.means[k] + self.deviations[k, None] * noise

    def log_density(self, x: Tensor, point: Point) -> Tensor:
        return self._components(x, point)[0].logsumexp(1)

    def flow(self, interpolant: Interpolant, target: Target = "velocity") -> Flow:
        """The flow that perfect training would give."""

        def network(x: Tensor, t: Tensor, cond: Cond) -> Tensor:
            point = Point(interpolant, t.double())
            log_joint, pull = self._components(x, point)
            posterior = log_joint.softmax(1)[..., None]
            data = self.means.to(pull) + point.b.view(-1, 1, 1) * self.deviations.to(pull)[:, None] ** 2 * pull
            noise = point.s.view(-1, 1, 1) * pull
            p, q = (weight.view(-1, 1, 1) for weight in point.split(point.weights(target)))
            return (posterior * (p * data + q * noise)).sum(1).to(x.dtype)

        return Flow(network, interpolant, target)

    def _components(self, x: Tensor, point: Point) -> tuple[Tensor, Tensor]:
        """Each component's weighted log-density (n, k), and (x - b m_k) / V_k as (n, k, dimensions)."""
        x = x.double()
        b, s = point.b.view(-1, 1), point.s.view(-1, 1)
        variance = s**2 + (b * self.deviations.to(x)) ** 2
        offset = x[:, None] - b[..., None] * self.means.to(x)
        log_normal = -0.5 * (offset.square().sum(2) / variance + x.shape[1] * torch.log(2 * math.pi * variance))
        return self.weights.to(x).log() + log_normal, offset / variance[..., None]
