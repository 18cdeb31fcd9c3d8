"""Fit a few-step solver's times and weights to accurate solves (after Frankel et al., arXiv 2502.17423)."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from fmrun.flow.flow import Flow
from fmrun.flow.sampler import FlowField, Sampler
from fmrun.flow.solvers import Fitted
from fmrun.flow.straighten import PathTime, linear_scale, linear_time

WEIGHT_LR = 0.1  # in units of the starting error
TIME_LR = 0.03  # in units of a step


@dataclass(frozen=True)
class Problem:
    """A batch of starting points, and where the field takes them."""

    field: FlowField
    start: Tensor
    end: Tensor

    def errors(self, sampler: Sampler) -> Tensor:
        """Each example's root mean square error."""
        return (sampler.solve(self.field, self.start) - self.end).flatten(1).square().mean(1).add(1e-12).sqrt()


@torch.no_grad()
def mean_error(sampler: Sampler, problems: Sequence[Problem]) -> float:
    return float(torch.cat([problem.errors(sampler) for problem in problems]).mean())


def unroll(sampler: Sampler, flow: Flow, nfe: int) -> Fitted:
    """Any fixed solver as a `Fitted` one, found by running it on symbols for (x0, v_0, v_1, ...)."""
    symbols = torch.eye(nfe + 1, dtype=torch.float64)
    times, states = [], []

    def record(x: Tensor, t: Tensor) -> Tensor:
        times.append(t)
        states.append(x)
        return symbols[len(times)]

    grid = linear_time(flow.interpolant, sampler.grid) if sampler.straighten else sampler.grid
    *_, (_, last) = sampler.solver(record, symbols[0], grid)
    return Fitted(torch.stack(times), torch.stack([*states[1:], last]))


@torch.no_grad()
def whitening(sampler: Sampler, problem: Problem) -> Tensor:
    """A triangular map from orthonormal mixtures of (x0, v_0, v_1, ...) to weights on them.

    Successive velocities are nearly parallel, so descent on the weights themselves would crawl.
    """
    field: Callable[[Tensor, Tensor], Tensor] = problem.field
    terms = [problem.start]
    if sampler.straighten:
        field = problem.field.straightened()
        terms = [problem.start / linear_scale(problem.field.flow.interpolant, sampler.grid[0])]

    def record(x: Tensor, t: Tensor) -> Tensor:
        terms.append(field(x, t))
        return terms[-1]

    list(sampler.solver(record, terms[0], sampler.grid))
    basis = torch.stack(terms).flatten(1).double().cpu()
    gram = basis @ basis.T / basis.shape[1]
    identity = torch.eye(len(gram), dtype=torch.float64)
    lower = torch.linalg.cholesky(gram + 1e-4 * gram.diagonal().mean() * identity)
    return torch.linalg.solve_triangular(lower, identity, upper=False)


def fit_solver(start: Sampler, nfe: int, problems: Sequence[Problem], steps: int) -> Iterator[Sampler]:
    """Improve a fixed sampler by gradient descent through the frozen model, yielding it after each step."""
    flow = problems[0].field.flow
    first = unroll(start, flow, nfe)
    grid = torch.cat([PathTime(flow.interpolant)(first.times) if start.straighten else first.times, start.grid[-1:]])
    grid[0] = start.grid[0]
    to_weights = whitening(Sampler(first, grid, start.straighten), problems[0])
    time_scale = torch.minimum(first.times, 1 - first.times).clamp(min=0.01, max=1 / nfe)
    time_changes = torch.zeros_like(first.times, requires_grad=True)
    weight_changes = torch.zeros_like(first.weights, requires_grad=True)

    def current() -> Sampler:
        times = (first.times + time_scale * time_changes).clamp(0, 1)
        solver = Fitted(times, first.weights + weight_changes.tril(1) @ to_weights)
        return Sampler(solver, grid, start.straighten)

    base_lrs = WEIGHT_LR * mean_error(start, problems[:1]), TIME_LR
    optimizer = torch.optim.Adam([{"params": [weight_changes]}, {"params": [time_changes]}], betas=(0.8, 0.95))
    for step in range(steps):
        for group, lr in zip(optimizer.param_groups, base_lrs, strict=True):
            group["lr"] = lr * min(1, (step + 1) / 5, 1.5 * (1 - step / steps))
        optimizer.zero_grad()
        with torch.enable_grad():
            problems[step % len(problems)].errors(current()).mean().backward(inputs=[weight_changes, time_changes])
        if torch.nn.utils.clip_grad_norm_([weight_changes, time_changes], 1.0).isfinite():
            optimizer.step()
        with torch.no_grad():
            improved = current()
        yield improved
