"""Integrating a flow: a solver, a grid, and the coordinates it works in."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor

from fmrun.errors import require
from fmrun.flow.flow import Cond, Flow
from fmrun.flow.grids import diffusers_grid, logsnr_grid, shifted_grid
from fmrun.flow.solvers import EulerMaruyama, Field, Fitted, Solver, States
from fmrun.flow.straighten import Straightened, linear_scale, linear_time
from fmrun.flow.targets import Point
from fmrun.vocabulary import GridName

ADAPTIVE_STATES = 32


@dataclass
class FlowField:
    """A flow under fixed conditions, as the field that solvers call. It counts its evaluations."""

    flow: Flow
    cond: Cond
    sde_noise: Callable[[int], Tensor] | None = None  # by step
    evaluations: int = 0

    def __call__(self, x: Tensor, t: Tensor) -> Tensor:
        self.evaluations += 1
        return self.flow.predict(x, t, self.cond)

    def mean_velocity(self, x: Tensor, s: Tensor, t: Tensor) -> Tensor:
        self.evaluations += 1
        return self.flow.mean_velocity(x, s, t, self.cond)

    def straightened(self) -> Field:
        network = Straightened(self.flow)

        def field(y: Tensor, tau: Tensor) -> Tensor:
            self.evaluations += 1
            return network(y, tau, self.cond)

        return field

    def with_noise(self, x: Tensor, t: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        self.evaluations += 1
        return self.flow.velocity_and_noise(x, t, self.cond)

    def level(self, t: Tensor) -> Tensor:
        point = Point(self.flow.interpolant, t)
        return point.s if self.flow.gaussian else point.g

    def fresh_noise(self, step: int) -> Tensor:
        assert self.sde_noise, "An SDE needs a FlowField with sde_noise, such as lambda step: torch.randn_like(x)."
        return self.sde_noise(step)


@dataclass(frozen=True, eq=False)
class Sampler:
    """`grid` is in the path's own time. With `straighten`, the solver works along the linear path."""

    solver: Solver
    grid: Tensor
    straighten: bool = False
    description: str = ""

    @classmethod
    def spending(
        cls,
        nfe: int | None,
        flow: Flow,
        solver: Solver,
        grid: GridName = "uniform",
        shift: float = 1.0,
        straighten: bool = False,
    ) -> Sampler:
        """The sampler that evaluates the field exactly `nfe` times, which is None for an adaptive solver."""
        cost = solver.evaluations
        if cost is None:
            require(nfe is None, f"An adaptive solver can't spend exactly nfe={nfe}. Set solver.tolerance.")
            steps = ADAPTIVE_STATES
        else:
            assert nfe is not None
            require(
                nfe > 0 and nfe % cost == 0,
                f"This solver takes {cost} evaluations a step, so it can't spend nfe={nfe}. "
                f"Use a multiple of {cost}, or solver=auto.",
            )
            steps = nfe // cost
        if isinstance(solver, EulerMaruyama):
            flow.require_score("solver=sde")
            require(not straighten, "solver=sde works on the model's own path. Leave out straighten=true.")
        if straighten or grid == "logsnr":
            flow.require_conversions("straighten=true" if straighten else "grid=logsnr")
        grids: dict[GridName, Callable[[int, float], Tensor]] = {
            "uniform": shifted_grid,
            "logsnr": partial(logsnr_grid, flow.interpolant),
            "diffusers": diffusers_grid,
        }
        return cls(solver, grids[grid](steps, shift), straighten)

    @property
    def is_fitted(self) -> bool:
        return isinstance(self.solver, Fitted)

    def reversed(self) -> Sampler:
        """From data to the source."""
        require(not isinstance(self.solver, EulerMaruyama), "solver=sde can't invert. Use an ODE solver.")
        return replace(self, grid=self.grid.flip(0))

    def states(self, field: FlowField, x: Tensor) -> States:
        if not self.straighten:
            yield from self.solver(field, x, self.grid)
            return
        path = field.flow.interpolant
        scales = linear_scale(path, self.grid)
        states = self.solver(field.straightened(), x / scales[0], linear_time(path, self.grid))
        for t, scale, (_, y) in zip(self.grid, scales, states, strict=True):
            yield t, scale * y

    def solve(self, field: FlowField, x: Tensor) -> Tensor:
        """The last state."""
        return deque(self.states(field, x), maxlen=1)[0][1]

    def trajectory(self, field: FlowField, x: Tensor) -> Tensor:
        """All states, as (times, n, ...)."""
        return torch.stack([state for _, state in self.states(field, x)])
