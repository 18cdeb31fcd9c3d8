"""Riemannian flow matching (Chen and Lipman, arXiv 2302.03660), from the uniform distribution along geodesics."""

from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from fmrun.flow.flow import Cond, Flow, scaled
from fmrun.flow.residuals import where_drawn
from fmrun.flow.solvers import Field, Solver, States
from fmrun.flow.spheres import Spheres
from fmrun.flow.targets import Point, Target


@dataclass(frozen=True, eq=False)
class GeodesicFlow(Flow):
    """x_t = exp_x1(a(t) log_x1 x0). The network predicts the velocity, of which the tangent part counts.

    A point off the manifold stands for its projection, so x0 can be standard normal noise.
    """

    space: Spheres = field(kw_only=True)
    converts = False

    @classmethod
    def of(cls, flow: Flow, space: Spheres) -> GeodesicFlow:
        return replace(flow.as_subclass(cls, space=space), gaussian=False, variances=None)

    def path(self, x0: Tensor, x1: Tensor, t: Tensor) -> tuple[Tensor, Tensor]:
        """x_t and its velocity. Going back from x1 keeps the digits that late times need."""
        t = t.expand(len(x1))
        (a, _, _), (rate, _, _) = self.interpolant.coefficients(t), self.interpolant.rates(t)
        x_t, heading = self.space.geodesic(self.space.project(x1), self.space.project(x0), a.to(x1))
        return x_t, scaled(rate, heading)

    def interpolate(self, x0: Tensor, x1: Tensor, t: Tensor, z: Tensor | None = None) -> Tensor:
        return self.path(x0, x1, t)[0]

    def loss_per_example(self, x0: Tensor, x1: Tensor, t: Tensor, cond: Cond, z: Tensor | None = None) -> Tensor:
        x_t, velocity = self.path(x0, x1, t)
        error = where_drawn(self.predict(x_t, t, cond) - velocity, cond).square().mean(1)
        return self._penalised(error)

    def predict(self, x: Tensor, t: Tensor, cond: Cond, target: Target = "velocity") -> Tensor:
        """Off the manifold it grows with the radius.

        A solver's step then projects to the same point from any radius, so each keeps its order. And the divergence
        in the surrounding space is that on the manifold.
        """
        assert target == "velocity", "A geodesic flow predicts nothing else."
        radii = self.space.radii(x)
        (output,) = self.outputs(x / radii, Point(self.interpolant, t.double().clamp(0, 1)), cond)
        return where_drawn(radii * self.space.tangent(x / radii, output), cond)

    def network_input(self, x: Tensor, point: Point) -> Tensor:
        return x

    def log_source(self, x0: Tensor) -> Tensor:
        return torch.full_like(x0, -self.space.log_volume / self.space.width)


@dataclass(frozen=True)
class Projected:
    """Any solver, with each of its states on the manifold."""

    solver: Solver
    space: Spheres

    @property
    def evaluations(self) -> int | None:
        return self.solver.evaluations

    def __call__(self, field: Field, x: Tensor, grid: Tensor) -> States:
        for t, state in self.solver(field, self.space.project(x), grid):
            yield t, self.space.project(state)
