"""The one sampling loop. Sample i depends on the seed and on i, and not on batches or processes."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from fmrun.conditions import Values
from fmrun.errors import require
from fmrun.flow.flow import Cond, Flow, Network
from fmrun.flow.guidance import Guide
from fmrun.flow.inpainting import Inpainting
from fmrun.flow.noise import standard_normal
from fmrun.flow.residuals import from_residual, to_residual
from fmrun.flow.sampler import FlowField, Sampler
from fmrun.modalities import Modality
from fmrun.model.starts import StartingPoints
from fmrun.progress import Progress
from fmrun.world import World

NO_INVERSE = "With coupling=paired on a noisy path, the network is told where it started, so it can't run backwards."


@dataclass
class Solved:
    """One batch of samples. All but `samples` is in the flow's own coordinates."""

    indices: range
    states: Tensor  # (times, n, ...): the whole trajectory if that was asked for, else its two ends
    nfe: int
    passes: int  # of any network, per sample; guidance takes several for an evaluation
    seconds: float
    decode: Callable[[Tensor], Tensor]

    @property
    def start(self) -> Tensor:
        return self.states[0]

    @property
    def end(self) -> Tensor:
        return self.states[-1]

    @cached_property
    def samples(self) -> Tensor:
        """In the data's own units, on the CPU. Decoding adds to `seconds`."""
        started = time.monotonic()
        samples = self.decode(self.end)
        self.seconds += time.monotonic() - started
        return samples


@dataclass
class PassCounter:
    rows: int = 0

    def counting(self, net: Network) -> Network:
        def counted(x: Tensor, t: Tensor, cond: Cond) -> Tensor:
            self.rows += len(x)
            return net(x, t, cond)

        return counted


@dataclass(frozen=True)
class Pipeline:
    """All that numbered samples depend on, but for the sampler. `Model.pipeline` makes one."""

    flow: Flow
    float32_flow: Flow
    guide: Guide
    starts: StartingPoints
    conditions: Values
    modality: Modality  # of where the samples end
    seed: int
    batch_size: int
    device: torch.device
    inpainting: Inpainting | None = None  # for conditions that hold known values
    tells_source: bool = False

    def under(self, conditions: Values) -> Pipeline:
        """With other conditions, and the starting points that they bring, if any."""
        own = conditions.starts
        starts = StartingPoints(lambda part: own(np.asarray(part)), self.starts.count) if own else self.starts
        return replace(self, conditions=conditions, starts=starts)

    def run[Collected](
        self,
        sampler: Sampler,
        indices: range,
        collect: Callable[[Solved], Collected],
        world: World | None = None,
        progress: Progress | None = None,
        trajectory: bool = False,
    ) -> Iterator[Collected]:
        """What `collect` makes of each batch, in order. A `world`'s processes share the work, and all get it all."""
        parts = (indices[start : start + self.batch_size] for start in range(0, len(indices), self.batch_size))

        def work(part: range) -> tuple[int, Collected]:
            return len(part), collect(self.solve(sampler, part, trajectory))

        for count, collected in (world or World(self.device)).share(work, parts):
            if progress:
                progress.advance(count)
            yield collected

    @torch.no_grad()
    def solve(self, sampler: Sampler, indices: range, trajectory: bool = False) -> Solved:
        started, counter = time.monotonic(), PassCounter()
        field, x = self.for_sampler(sampler).field(indices, counter.counting), self.starts(indices).to(self.device)
        backwards = sampler.grid[0] > sampler.grid[-1]
        require(not (backwards and self.tells_source), NO_INVERSE)
        x = to_residual(x, field.cond) if backwards else x
        states = sampler.trajectory(field, x) if trajectory else torch.stack([x, sampler.solve(field, x)])
        require(states[-1].isfinite().all(), "Sampling gave NaN or infinity. Try more evaluations or less guidance.")
        passes = counter.rows // len(x)

        def decode(end: Tensor) -> Tensor:
            if backwards:
                return self.modality.decode(end).cpu()
            return self.conditions.completed(self.modality.decode(from_residual(end, field.cond)).cpu(), indices)

        return Solved(indices, states, field.evaluations, passes, time.monotonic() - started, decode)

    def field(self, indices: range, watched: Callable[[Network], Network] = lambda net: net) -> FlowField:
        """The guided field that these samples follow."""

        def sde_noise(step: int) -> Tensor:
            return standard_normal(self.seed, indices, self.shape, stream=1 + step).to(self.device)

        cond = self.conditions(np.asarray(indices), self.device)
        cond |= {"source": self.starts(indices).to(self.device)} if self.tells_source else {}
        net = self.guide.with_own_networks(watched).wrap(watched(self.flow.net))
        net = self.inpainting.wrap(net) if self.inpainting and "known" in cond else net
        return FlowField(self.flow.with_network(net), cond, sde_noise)

    def trajectories(self, sampler: Sampler, count: int, progress: Progress | None = None) -> Tensor:
        """The first samples' states in model space, as (times, count, ...)."""

        def collect(batch: Solved) -> Tensor:
            return from_residual(batch.states, self.conditions(np.asarray(batch.indices), self.device))

        return torch.cat(list(self.run(sampler, range(count), collect, progress=progress, trajectory=True)), 1)

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.starts(range(1)).shape[1:])

    def in_float32(self) -> Pipeline:
        inpainting = self.inpainting and replace(self.inpainting, flow=self.float32_flow)
        return replace(self, flow=self.float32_flow, inpainting=inpainting)

    def for_sampler(self, sampler: Sampler) -> Pipeline:
        """An adaptive solver would take bfloat16's rounding for its own error."""
        return self.in_float32() if sampler.solver.evaluations is None else self
