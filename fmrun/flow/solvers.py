"""Solvers: generators of the states (t, x) along a time grid, which may run backwards."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, Protocol, cast

import numpy as np
import torch
from torch import Tensor

from fmrun.errors import require
from fmrun.options import default

Field = Callable[[Tensor, Tensor], Tensor]
States = Iterator[tuple[Tensor, Tensor]]


class Solver(Protocol):
    @property
    def evaluations(self) -> int | None:
        """Evaluations of the field per step of the grid; None if the solver decides."""

    def __call__(self, field: Field, x: Tensor, grid: Tensor) -> States:
        """Yield the state at each time of the grid (float64, on the CPU), the first included."""


def combine(x: Tensor, weights: list[float], slopes: list[Tensor]) -> Tensor:
    for weight, slope in zip(weights, slopes, strict=True):
        x = x.add(slope, alpha=weight) if weight else x
    return x


@dataclass(frozen=True)
class RungeKutta:
    """An explicit method, as the rows of its Butcher tableau below the first, and its weights."""

    rows: tuple[tuple[float, ...], ...]
    weights: tuple[float, ...]

    @property
    def evaluations(self) -> int:
        return len(self.weights)

    def __call__(self, field: Field, x: Tensor, grid: Tensor) -> States:
        yield grid[0], x
        for t, end in pairwise(grid):
            h = float(end - t)
            slopes = [field(x, t)]
            for row in self.rows:
                slopes.append(field(combine(x, [h * w for w in row], slopes), t + h * sum(row)))
            x = combine(x, [h * w for w in self.weights], slopes)
            yield end, x


def euler() -> RungeKutta:
    return RungeKutta((), (1,))


def midpoint() -> RungeKutta:
    return RungeKutta(((1 / 2,),), (0, 1))


def heun() -> RungeKutta:
    return RungeKutta(((1,),), (1 / 2, 1 / 2))


def rk4() -> RungeKutta:
    return RungeKutta(((1 / 2,), (0, 1 / 2), (0, 0, 1)), (1 / 6, 1 / 3, 1 / 3, 1 / 6))


def quadrature(nodes: Tensor, start: Tensor, end: Tensor) -> list[float]:
    """Weights that integrate, from start to end, the polynomial through values at the nodes."""
    powers, span = np.arange(len(nodes)), float(end - start)  # for a few numbers, NumPy is several times quicker
    vandermonde = (np.array((nodes - start).tolist()) / span) ** powers[:, None]
    return (span * np.linalg.solve(vandermonde, 1 / (powers + 1))).tolist()


@dataclass(frozen=True)
class Multistep:
    """Adams-Bashforth over the last `order` velocities, on any grid, at one evaluation a step.

    With `correct`, each new velocity also redoes the step that led to it (Adams-Moulton), at no further cost.
    """

    order: int = default("solver", "multistep", "order")
    correct: bool = default("solver", "multistep", "correct")
    evaluations = 1

    def __post_init__(self) -> None:
        require(1 <= self.order <= 4, f"solver.order={self.order} must lie between 1 and 4.")

    def __call__(self, field: Field, x: Tensor, grid: Tensor) -> States:
        yield grid[0], x
        slopes: list[Tensor] = []
        previous = x
        for i, (t, end) in enumerate(pairwise(grid)):
            slopes = [*slopes[-self.order :], field(x, t)]
            nodes = grid[i + 1 - len(slopes) : i + 1]
            if self.correct and i:
                x = combine(previous, quadrature(nodes, grid[i - 1], t), slopes)
            previous, x = x, combine(x, quadrature(nodes[-self.order :], t, end), slopes[-self.order :])
            yield end, x


@dataclass(frozen=True)
class DormandPrince:
    """The adaptive 5(4) method. A batch shares its steps, which are chosen for its hardest example."""

    tolerance: float = default("solver", "dopri5", "tolerance")
    evaluations = None

    def __post_init__(self) -> None:
        require(1e-8 <= self.tolerance < 1, f"solver.tolerance={self.tolerance} must lie in [1e-8, 1).")

    def __call__(self, field: Field, x: Tensor, grid: Tensor) -> States:
        from torchdiffeq import odeint

        def worst_example(error: Tensor) -> Tensor:
            return error.reshape(len(x), -1).square().mean(1).max().sqrt()

        times = grid.to(x.device)
        states = odeint(
            lambda t, x: field(x, t.double().cpu()),
            x,
            times,
            rtol=self.tolerance,
            atol=self.tolerance,
            method="dopri5",
            # Land on the last time rather than stepping past it, where the field isn't defined.
            options={"norm": worst_example, "step_t": times[-1:]},
        )
        yield from zip(grid, states, strict=True)


class NoisyField(Protocol):
    def with_noise(self, x: Tensor, t: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """(velocity, noise, level), where the score is -noise / level."""

    def level(self, t: Tensor) -> Tensor: ...

    def fresh_noise(self, step: int) -> Tensor:
        """Standard normal noise for one step, shaped like x."""


@dataclass(frozen=True)
class EulerMaruyama:
    """dx = (u + eps score) dt + sqrt(2 eps) dW, which has the ODE's marginals for every eps(t) >= 0.

    eps is `noise`, times the path's noise level at the step's end if `fading`, so that no noise is left over.
    """

    noise: float = default("solver", "sde", "noise")
    schedule: Literal["fading", "constant"] = default("solver", "sde", "schedule")
    evaluations = 1

    def __post_init__(self) -> None:
        require(self.noise >= 0, f"solver.noise={self.noise} can't be negative.")

    def __call__(self, field: Field, x: Tensor, grid: Tensor) -> States:
        noisy = cast(NoisyField, field)
        yield grid[0], x
        for step, (t, end) in enumerate(pairwise(grid)):
            h = float(end - t)
            velocity, noise, level = noisy.with_noise(x, t)
            eps = self.noise * (float(noisy.level(end)) if self.schedule == "fading" else 1)
            weights = [h, -h * eps / float(level), math.sqrt(2 * eps * h)]
            x = combine(x, weights, [velocity, noise, noisy.fresh_noise(step)])
            yield end, x


class FlowMapField(Protocol):
    def mean_velocity(self, x: Tensor, s: Tensor, t: Tensor) -> Tensor: ...


@dataclass(frozen=True)
class Jumps:
    """A flow map's steps. It learned none that go backwards, so there its velocity is integrated."""

    evaluations = 1

    def __call__(self, field: Field, x: Tensor, grid: Tensor) -> States:
        if grid[0] > grid[-1]:
            yield from Multistep()(field, x, grid)
            return
        yield grid[0], x
        for s, t in pairwise(grid):
            x = x.add(cast(FlowMapField, field).mean_velocity(x, s, t), alpha=float(t - s))
            yield t, x


@dataclass(frozen=True, eq=False)
class Fitted:
    """A solver whose every state is a learned sum of the start and all velocities so far.

    Row i of `weights` (n, n + 1) gives state i + 1 from (x0, v_0, ..., v_i); v_i is taken at `times[i]`.
    """

    times: Tensor
    weights: Tensor
    evaluations = 1

    def __call__(self, field: Field, x: Tensor, grid: Tensor) -> States:
        yield grid[0], x
        terms = [x]
        for t, row, end in zip(self.times, self.weights, grid[1:], strict=True):
            terms.append(field(x, t))
            first, *others = map(torch.mul, row, terms, strict=False)
            x = sum(others, first)
            yield end, x
