"""Numbered samples: sample i depends on the seed and on i, not on batches or processes."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fmrun.data.codecs import Codec
from fmrun.data.dataset import Dataset
from fmrun.errors import require
from fmrun.flow.flow import Flow
from fmrun.flow.guidance import Guided
from fmrun.flow.noise import standard_normal
from fmrun.flow.sampler import FlowField, Sampler
from fmrun.model.conditions import Conditions
from fmrun.world import batches


@dataclass(frozen=True)
class Starts:
    """Numbered starting points, in model space."""

    take: Callable[[range], Tensor]
    count: int = sys.maxsize

    def __call__(self, indices: range) -> Tensor:
        self.check(indices.stop)
        return self.take(indices)

    def check(self, n: int) -> None:
        require(n <= self.count, f"This needs {n} starting points, and there are {self.count}. Lower n.")


def normal_starts(seed: int, shape: tuple[int, ...]) -> Starts:
    return Starts(lambda indices: standard_normal(seed, indices, shape))


def dataset_starts(source: Dataset, codec: Codec, seed: int, held_out: bool) -> Starts:
    """A source dataset's training examples, after its held-out ones if those may be used."""
    random = np.random.default_rng(seed)
    rows = np.concatenate([random.permutation(split) for split in [source.test] * held_out + [source.train]])
    return Starts(lambda part: codec.encode(torch.from_numpy(source.x[rows[part.start : part.stop]])), len(rows))


class Solved(NamedTuple):
    x: Tensor
    nfe: int
    passes: int  # of the network, per sample


@dataclass(frozen=True)
class Draws:
    flow: Flow
    exact_flow: Flow  # for adaptive solvers, which would take bfloat16's rounding for their own error
    starts: Starts
    conditions: Conditions
    seed: int
    device: torch.device
    guidance: float = 1.0
    interval: tuple[float, float] = (0.0, 1.0)

    def begin(self, indices: range, exact: bool = False) -> tuple[FlowField, Tensor]:
        """The field that these samples follow, and where they start."""
        x = self.starts(indices).to(self.device)
        flow = self.exact_flow if exact else self.flow

        def kicks(step: int) -> Tensor:
            return standard_normal(self.seed, indices, tuple(x.shape[1:]), stream=1 + step).to(x)

        guided = flow.with_network(Guided(flow.net, self.guidance, self.interval))
        return FlowField(guided, self.conditions(np.asarray(indices), self.device), kicks), x

    @torch.no_grad()
    def solve(self, sampler: Sampler, indices: range) -> Solved:
        field, x = self.begin(indices, exact=sampler.solver.evaluations is None)
        x = sampler.solve(field, x)
        assert isinstance(field.flow.net, Guided)
        return Solved(x, field.evaluations, field.flow.net.passes)

    @torch.no_grad()
    def trajectory(self, sampler: Sampler, count: int, batch_size: int) -> Tensor:
        """The first samples' states, as (times, count, ...)."""
        exact = sampler.solver.evaluations is None
        return torch.cat([sampler.trajectory(*self.begin(part, exact)) for part in batches(count, batch_size)], 1)

    def guided(self, guidance: float) -> "Draws":
        return replace(self, guidance=guidance)
