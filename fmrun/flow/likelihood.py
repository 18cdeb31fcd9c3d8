"""log p1(x1) = log p0(x0) - integral of div u along the trajectory (Chen et al., arXiv 1806.07366)."""

from collections import deque
from collections.abc import Callable

import torch
from torch import Tensor

from fmrun.flow.grids import shifted_grid
from fmrun.flow.noise import log_normal
from fmrun.flow.solvers import Field, Solver
from fmrun.hardware import exact_float32


def log_likelihood(
    field: Field,
    x1: Tensor,
    solver: Solver,
    steps: int = 1,
    probe: Tensor | None = None,
    drawn: Tensor | None = None,
    source: Callable[[Tensor], Tensor] = log_normal,
) -> Tensor:
    """Log-densities (n,) for a standard normal source, unless `source` gives other terms, a term per coordinate.

    The divergence is exact, at a backward pass per dimension, unless a `probe` of unit-variance noise shaped
    like x1 is given for Hutchinson's unbiased estimate. With `drawn`, a mask shaped like one example, the density
    is of those coordinates alone, whose field must not depend on the others.
    """
    size = x1[0].numel()
    with torch.inference_mode(False):
        counted = x1.new_ones(size) if drawn is None else drawn.flatten().to(x1)
        probes = (
            torch.diag(counted)[counted > 0][:, None].expand(-1, len(x1), -1)
            if probe is None
            else [probe.flatten(1) * counted]
        )

    def augmented(state: Tensor, t: Tensor) -> Tensor:
        with torch.enable_grad():
            x = state[:, :-1].clone().requires_grad_()
            velocity = field(x.view(x1.shape), t).flatten(1)
            divergence = torch.zeros_like(x[:, 0])
            for v in probes:
                divergence += (torch.autograd.grad(velocity, x, v, retain_graph=True)[0] * v).sum(1)
        # Per dimension, so that an adaptive solver weighs its error like that of any coordinate.
        return torch.cat([velocity.detach(), divergence[:, None] / size], 1)

    with torch.inference_mode(False), torch.no_grad(), exact_float32(x1.device):
        start = torch.cat([x1.flatten(1), x1.new_zeros(len(x1), 1)], 1)
        _, end = deque(solver(augmented, start, shifted_grid(steps).flip(0)), maxlen=1)[0]
    return (source(end[:, :-1]) * counted).sum(1) + size * end[:, -1]
