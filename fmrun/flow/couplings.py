"""Couplings choose a source point for each example. Data and conditions never move, so they stay aligned."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from fmrun.errors import require
from fmrun.flow.flow import Cond
from fmrun.flow.transport import assignment, centred_costs, entropic_plan
from fmrun.options import default

LARGEST_BATCH = 16_384
# Swapping between typical conditions costs this many deviations of the cost, far more than any swap gains.
CONDITION_PENALTY = 10.0

Costs = Callable[[Tensor, Tensor], Tensor]  # from each row of x0 to each of x1, less a constant per row and per column


class Coupling(Protocol):
    @property
    def batch_size(self) -> int | None:
        """Examples coupled at a time; None for a training batch."""

    def __call__(self, x0: Tensor, x1: Tensor, cond: Cond, generator: torch.Generator) -> Tensor:
        """The source point of each row of x1."""


@dataclass(frozen=True)
class Independent:
    batch_size = None

    def __call__(self, x0: Tensor, x1: Tensor, cond: Cond, generator: torch.Generator | None = None) -> Tensor:
        return x0


@dataclass(frozen=True)
class Paired(Independent):
    """Row i of the source belongs to row i of the data, so they are drawn together and nothing is left to choose."""


class Transport(ABC):
    """A coupling that only chooses among the rows of x0, so that one process can solve it and tell the others."""

    @abstractmethod
    def rows(self, x0: Tensor, x1: Tensor, cond: Cond, generator: torch.Generator | None = None) -> Tensor:
        """The row of x0 for each row of x1."""

    def __call__(self, x0: Tensor, x1: Tensor, cond: Cond, generator: torch.Generator | None = None) -> Tensor:
        return x0[self.rows(x0, x1, cond, generator)]


@dataclass(frozen=True)
class ExactTransport(Transport):
    """Minibatch OT (Tong et al., arXiv 2302.00482), as a permutation that keeps every example."""

    batch_size: int | None = None
    costs: Costs = centred_costs

    def __post_init__(self) -> None:
        check_batch_size(self.batch_size)

    def rows(self, x0: Tensor, x1: Tensor, cond: Cond, generator: torch.Generator | None = None) -> Tensor:
        size = x0[0].numel()
        return match(x0, x1, cond, self.costs, lambda cost, spread: assignment(cost, sharpness(len(cost), size)))


@dataclass(frozen=True)
class Sinkhorn(Transport):
    """Entropic OT. `regularization` is relative to the deviation of the centred costs unless `absolute`."""

    regularization: float = default("coupling", "sinkhorn", "regularization")
    absolute: bool = default("coupling", "sinkhorn", "absolute")
    batch_size: int | None = None
    costs: Costs = centred_costs

    def __post_init__(self) -> None:
        require(self.regularization > 0, f"coupling.regularization={self.regularization} must be positive.")
        check_batch_size(self.batch_size)

    def rows(self, x0: Tensor, x1: Tensor, cond: Cond, generator: torch.Generator | None = None) -> Tensor:
        def draw(cost: Tensor, spread: float) -> Tensor:
            epsilon = self.regularization * (1 if self.absolute else spread or 1)
            return sample_plan(entropic_plan(cost, epsilon), generator)

        return match(x0, x1, cond, self.costs, draw)


def check_batch_size(size: int | None) -> None:
    require(
        size is None or 1 <= size <= LARGEST_BATCH,
        f"Optimal transport takes batches of 1 to {LARGEST_BATCH}, not {size}. Set coupling.batch_size.",
    )


def sharpness(n: int, dimensions: int) -> float:
    """How far to anneal before the exact solve. Nearby points' costs differ least in few dimensions."""
    if n < 96:
        return 0.0
    if dimensions > 8:
        return max(6 / n, 0.01)
    return 384 / n**2


def sample_plan(plan: Tensor, generator: torch.Generator | None = None) -> Tensor:
    """A row for each column, drawn in proportion to the plan."""
    cumulative = plan.T.cumsum(1)
    u = torch.rand(len(plan), 1, generator=generator, device=plan.device, dtype=plan.dtype)
    return (cumulative < u * cumulative[:, -1:]).sum(1)


def match(x0: Tensor, x1: Tensor, cond: Cond, costs: Costs, solve: Callable[[Tensor, float], Tensor]) -> Tensor:
    """Pair the rows without letting a condition keep to its own part of the source, since sampling uses all of it.

    Pairs never cross from one `label` to another. Between other conditions they pay a penalty (Cheng and Schwing,
    arXiv 2503.10636) on the distance in `position`, or else in all the remaining values.
    """
    values = [value.reshape(len(x0), -1).double() for key, value in cond.items() if key not in ("label", "keep")]
    position = cond["position"] if "position" in cond else torch.cat(values, 1) if values else None

    @torch.autocast(x0.device.type, enabled=False)  # rounded costs would give another plan
    def within(rows: Tensor | slice) -> Tensor:
        sources = x0[rows]
        if len(sources) == 1:
            return sources.new_zeros(1, dtype=torch.long)
        cost = costs(sources, x1[rows])
        spread = float(cost[:64].std())
        if position is not None:
            cost += CONDITION_PENALTY * spread * relative_distances(position[rows])
        return solve(cost, spread)

    if "label" not in cond:
        return within(slice(None))
    matched = x0.new_empty(len(x0), dtype=torch.long)
    for rows in cond["label"].argsort(stable=True).split(cond["label"].unique(return_counts=True)[1].tolist()):
        matched[rows] = rows[within(rows)]
    return matched


def relative_distances(position: Tensor) -> Tensor:
    """Squared distances, as multiples of their median between different conditions."""
    position = position.double() - position[0]
    distances = torch.cdist(position, position).square_()
    different = distances[distances > 1e-9 * position.square().sum(1).mean()]
    return distances / different.median() if len(different) else torch.zeros_like(distances)
