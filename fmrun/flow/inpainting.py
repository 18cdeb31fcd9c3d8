"""Inpainting with a model that wasn't trained for it, by moment matching (Rozet et al., arXiv 2405.13712).

Given x_t, x1 has the mean D and a covariance that is a multiple of the Jacobian J of D. Taking x1 to be normal, its
mean given the known values y = A x1 too is D + J A' (A J A')^-1 (y - A D). For normal data that is exact.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from fmrun.flow.flow import Cond, Flow, Network, scaled
from fmrun.flow.straighten import PathTime

ITERATIONS = 3  # of the linear solve, at a backward pass each
RIDGE = 0.03  # as a share of the J of white data, since a learned J is nearly singular
LOWEST_SNR = 0.2  # b / s, below which a learned J is mostly error. Data with a strong component can go lower
LARGEST_CHANGE = 3.0  # in deviations of white data given x_t. A learned J may be indefinite, and ask for any
LATEST = 0.995  # beyond, D says next to nothing of the network's output


@dataclass(frozen=True, eq=False)
class Inpainting:
    """Wraps a network of `flow`, to heed the values cond["known"] wherever cond["is_known"] is 1."""

    flow: Flow
    spread: float  # the data's deviation along its first principal axis
    clamp: Callable[[Tensor], Tensor]  # to the data's range

    @cached_property
    def earliest(self) -> float:
        return float(PathTime(self.flow.interpolant)(torch.tensor(LOWEST_SNR / (LOWEST_SNR + self.spread ** (1 / 3)))))

    def wrap(self, net: Network) -> Network:
        flow = self.flow.with_network(net)

        def inpainted(scaled_x: Tensor, t: Tensor, cond: Cond) -> Tensor:
            x = scaled(1 / flow.gain(flow.point(t)), scaled_x)
            data = self.conditional_mean(flow, x, t.clamp(self.earliest, LATEST), cond)
            point, one = flow.point(t.clamp(max=LATEST)), torch.ones_like(x)
            # The estimate of x1 is affine in the network's output, so this finds the output that gives `data`.
            skip, out = flow.read(x, point, 0 * one, point.data), flow.read(0 * x, point, one, point.data)
            return (data - skip) / out

        return inpainted

    def conditional_mean(self, flow: Flow, x: Tensor, t: Tensor, cond: Cond) -> Tensor:
        known, is_known, point = cond["known"], cond["is_known"], flow.point(t)
        with torch.enable_grad():
            x = x.detach().requires_grad_()
            data = flow.predict(x, t, {key: cond[key] for key in cond if key not in ("known", "is_known")}, "data")
        ridge = RIDGE * point.b / (point.b**2 + point.s**2)

        def apply(v: Tensor) -> Tensor:
            return torch.autograd.grad(data, x, v, retain_graph=True)[0] + scaled(ridge, v)

        change = least_residual(apply, is_known * (known - data.detach()), is_known)
        most = scaled(LARGEST_CHANGE * point.s / torch.hypot(point.b, point.s), torch.ones_like(change))
        return torch.lerp(self.clamp(data.detach() + change.clamp(-most, most)), known, is_known)


def least_residual(apply: Callable[[Tensor], Tensor], residual: Tensor, is_known: Tensor) -> Tensor:
    """apply(v) for the v that brings its known part nearest to `residual`, by generalised conjugate residuals."""

    def dot(first: Tensor, second: Tensor) -> Tensor:
        return (is_known * first * second).flatten(1).sum(1)

    change, basis = torch.zeros_like(residual), list[Tensor]()
    for _ in range(ITERATIONS):
        direction = apply(residual)
        whole = dot(direction, direction)
        for earlier in basis:
            direction = direction - scaled(dot(direction, earlier), earlier)
        new = dot(direction, direction)
        basis.append(scaled(torch.where(new > 1e-6 * whole + 1e-20, new.rsqrt(), 0), direction))  # or it is rounding
        step = scaled(dot(residual, basis[-1]), basis[-1])
        change, residual = change + step, residual - is_known * step
    return change
