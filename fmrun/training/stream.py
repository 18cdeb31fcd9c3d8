"""Training batches as a function of (seed, step). Each process takes its share of the same global batch."""

import math
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import count, repeat

import numpy as np
import torch
from torch import Tensor

from fmrun.conditions import Condition, Values
from fmrun.errors import require
from fmrun.flow.couplings import Coupling, Independent, Paired, Transport, check_batch_size
from fmrun.flow.flow import Cond
from fmrun.flow.residuals import to_residual
from fmrun.flow.times import Times
from fmrun.hardware import CPU, moved
from fmrun.limits import memory, require_memory
from fmrun.modalities.modality import Augmentation, TrainingEncoder
from fmrun.model.model import Model
from fmrun.objectives import Batch
from fmrun.seeds import Purpose, derive, uniform_by_key
from fmrun.training.prefetch import prefetched
from fmrun.world import World

SHARE_OF_GPU_FOR_DATA = 0.25
BYTES_PER_COUPLED_VALUE = 24  # float32 x0 and x1, as drawn, centred and matched
ALL = slice(None)


@dataclass
class Examples:
    """Rows of an array, in a new order each epoch."""

    x: np.ndarray | Tensor
    rows: np.ndarray
    encode: TrainingEncoder

    def __post_init__(self) -> None:
        rows = self.rows
        # A few epochs are kept, since the thread that couples is ahead of the one that loads.
        self.order = lru_cache(4)(lambda key: np.random.default_rng(key).permutation(rows))

    @classmethod
    def of(cls, model: Model) -> Examples:
        """Those that it was trained on."""
        x, encode = model.modality.training_examples(model.data, model.device)
        return cls(x, model.data.train, encode)

    def at(self, positions: np.ndarray, seed: int, purpose: int) -> np.ndarray:
        """The rows at these positions of the endless sequence of epochs."""
        epochs, places = np.divmod(positions, len(self.rows))
        keys = [(seed, purpose, epoch) for epoch in range(epochs[0], epochs[-1] + 1)]
        return np.concatenate([self.order(key)[places[epochs == key[2]]] for key in keys])

    def take(
        self, rows: np.ndarray, uniform: Callable[..., Tensor] | None = None, device: torch.device = CPU
    ) -> Tensor:
        """In model space. An encoding that is random uses `uniform`, or else numbers that depend on the row alone."""
        if isinstance(self.x, Tensor):
            x = self.x[moved(torch.from_numpy(rows), self.x.device)].to(device)
        else:
            x = moved(torch.from_numpy(self.x[rows]), device)

        def by_row(*shape: int) -> Tensor:
            return torch.from_numpy(uniform_by_key(rows, math.prod(shape))).view(-1, *shape).to(x.device, torch.float32)

        return self.encode(x, uniform or by_row)


@dataclass(frozen=True)
class RandomRows:
    """Random numbers for some rows of a block. All rows' are drawn, so the number of processes is immaterial."""

    generator: torch.Generator
    size: int
    rows: slice | Tensor

    def uniform(self, *shape: int) -> Tensor:
        return torch.rand(self.size, *shape, generator=self.generator, device=self.generator.device)[self.rows]

    def normal(self, *shape: int) -> Tensor:
        return torch.randn(self.size, *shape, generator=self.generator, device=self.generator.device)[self.rows]


@dataclass
class Stream:
    data: Examples
    source: Examples | None  # None is the standard normal
    conditions: Values
    coupling: Coupling
    times: Times
    batch_size: int
    seed: int
    world: World
    has_teacher_pairs: bool = False  # as source and data, which are stored as the flow sees them
    tells_source: bool = False  # whether x0 is also cond["source"]
    noisy: bool = False
    augmentation: Augmentation | None = None
    labelled_augmentation: Augmentation | None = None
    condition: Condition | None = None  # which places the conditions for OT
    condition_dropout: float = 0.0

    def __post_init__(self) -> None:
        self.coupled = not isinstance(self.coupling, Independent)
        # A subclass with a call of its own may do more than choose rows.
        self.chooses_rows = type(self.coupling).__call__ is Transport.__call__
        self.coupled_size = self.coupling.batch_size or self.batch_size
        # A block is what is drawn at once: a training batch, or the several that are coupled together.
        self.block_size = max(self.coupled_size, self.batch_size)
        require(
            self.block_size % min(self.coupled_size, self.batch_size) == 0,
            f"coupling.batch_size={self.coupled_size} must be a multiple or a divisor of batch_size={self.batch_size}.",
        )
        if self.coupled:
            check_batch_size(self.coupled_size)
            needed = BYTES_PER_COUPLED_VALUE * self.block_size * math.prod(self.data.x.shape[1:])
            require_memory(needed, f"Coupling {self.block_size:,} examples", "Lower coupling.batch_size.")
        self.device = self.world.device

    def hold_on_device(self) -> None:
        held = [examples for examples in (self.data, self.source) if examples]
        fits = sum(examples.x.nbytes for examples in held) <= SHARE_OF_GPU_FOR_DATA * memory(self.device)
        if self.device != CPU and fits:
            for examples in held:
                if isinstance(examples.x, np.ndarray):
                    examples.x = torch.tensor(examples.x, device=self.device)

    def batches(self, first_step: int, ahead: bool) -> Generator[Batch]:
        """This process's batches from a step on. With `ahead`, threads prepare them while steps run."""
        steps = self.block_size // self.batch_size
        share = self.batch_size // self.world.size
        first_block, skip = divmod(first_step, steps)
        arguments = count(first_block), self.matches(first_block, ahead)
        for block in prefetched(self.block, *arguments) if ahead else map(self.block, *arguments, strict=False):
            for step in range(skip, steps):
                yield block.part(slice(step * share, (step + 1) * share)) if steps > 1 else block
            skip = 0

    def matches(self, first_block: int, ahead: bool) -> Iterator[Tensor | None]:
        """Each block's optimal transport. The processes take turns to solve it, and tell each other in waves."""
        if not self.chooses_rows or (self.world.size == 1 and self.device == CPU):
            return repeat(None)

        def solve(number: int) -> np.ndarray:
            return self.transport(self.pairs(number, self.random_rows(number, ALL)), number).cpu().numpy()

        turns = count(first_block + self.world.rank, self.world.size)
        solved = prefetched(solve, turns, aside=self.device) if ahead else map(solve, turns)
        return (torch.from_numpy(rows) for own in solved for rows in self.world.gather(own))

    def block(self, number: int, match: Tensor | None = None) -> Batch:
        """This process's examples of one or more steps. `match` holds the source row of each example, if known."""
        own_share = slice(self.world.rank, None, self.world.size)
        unsolved = self.coupled and match is None
        loaded, kept = (ALL, own_share) if unsolved else (own_share, ALL)  # a coupling needs all processes' examples
        random = self.random_rows(number, loaded)
        batch = self.pairs(number, random, match)
        if unsolved:
            batch = batch._replace(x0=self.coupled_sources(batch, number))
        if batch.cond:
            batch.cond["keep"] = random.uniform() >= self.condition_dropout
        if self.labelled_augmentation:  # after the coupling, so that x0 says nothing of what was done
            x1, cond = self.labelled_augmentation(batch.x1, batch.cond, random.uniform)
            batch = batch._replace(x1=x1, cond=cond)
        if isinstance(self.coupling, Paired):
            batch = batch._replace(x0=batch.cond.pop("source"))
        if self.tells_source:
            batch.cond["source"] = batch.x0
        return batch._replace(uniform=random.uniform(2)).part(kept)

    def random_rows(self, number: int, rows: slice) -> RandomRows:
        generator = torch.Generator(self.device).manual_seed(derive(self.seed, Purpose.NOISE, number))
        return RandomRows(generator, self.block_size, rows)

    def pairs(self, number: int, random: RandomRows, match: Tensor | None = None) -> Batch:
        """Examples with their conditions, times and source points, which are independent unless there is a `match`."""
        size, device, loaded = self.block_size, self.device, random.rows
        positions = np.arange(number * size, (number + 1) * size)
        rows = self.data.at(positions, self.seed, Purpose.DATA_ORDER)[loaded]
        epochs = positions[loaded] // len(self.data.rows)
        x1 = self.data.take(rows, random.uniform, device)
        cond = self.conditions(rows + self.conditions.varies_over * epochs, device)
        if self.source and isinstance(self.coupling, Paired):  # in the condition, it is augmented with its example
            cond["source"] = self.source.take(rows, random.uniform, device)
        if self.augmentation:
            x1, cond = self.augmentation(x1, cond, random.uniform)
        if not self.has_teacher_pairs:  # reflow's pairs are residuals already
            x1 = to_residual(x1, cond)

        for_source = random if match is None else replace(random, rows=moved(match[loaded], device))
        if "source" in cond:
            x0 = cond["source"]
        elif self.source is None:
            x0 = for_source.normal(*x1.shape[1:])
        elif self.has_teacher_pairs:
            x0 = self.source.take(rows, for_source.uniform, device)
        else:
            sources = self.source.at(positions, self.seed, Purpose.SOURCE_ORDER)
            x0 = self.source.take(
                sources[loaded if match is None else match[loaded].numpy()], for_source.uniform, device
            )

        # One time from each equal slice of the distribution lowers the gradient's variance.
        strata = torch.arange(size, device=device)[loaded] % self.batch_size
        t = self.times((strata + random.uniform()) / self.batch_size)
        return Batch(x0, x1, t, random.normal(*x1.shape[1:]) if self.noisy else None, cond)

    def coupled_sources(self, batch: Batch, number: int) -> Tensor:
        if self.chooses_rows:
            return batch.x0[self.transport(batch, number)]
        # A user's coupling works on the host, where NumPy and POT can reach its tensors.
        return moved(torch.cat(self.couple(self.coupling, batch.map(Tensor.cpu), number)), self.device)

    def transport(self, batch: Batch, number: int) -> Tensor:
        """The source row of each example of a block."""
        assert isinstance(self.coupling, Transport)
        groups = self.couple(self.coupling.rows, batch, number)
        return torch.cat([rows + group * self.coupled_size for group, rows in enumerate(groups)])

    def couple(self, coupling: Callable[..., Tensor], batch: Batch, number: int) -> list[Tensor]:
        generator = torch.Generator(batch.x0.device).manual_seed(derive(self.seed, Purpose.COUPLING, number))
        groups = batch.split(self.coupled_size)
        return [coupling(group.x0, group.x1, self.for_coupling(group.cond), generator) for group in groups]

    def for_coupling(self, cond: Cond) -> Cond:
        position = self.condition.position(cond) if self.condition else None
        return cond if position is None else cond | {"position": position}
