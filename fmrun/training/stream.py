"""Training batches as a function of (seed, step). Each process takes its share of the same global batch."""

import math
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import count

import numpy as np
import torch
from torch import Tensor

from fmrun.conditions import Condition, Values
from fmrun.errors import require
from fmrun.flow.couplings import Coupling, Independent, check_batch_size
from fmrun.flow.flow import Cond
from fmrun.flow.residuals import to_residual
from fmrun.flow.times import Times
from fmrun.hardware import moved
from fmrun.limits import require_memory
from fmrun.modalities.modality import Augmentation, TrainingEncoder
from fmrun.model.model import Model
from fmrun.objectives import Batch
from fmrun.seeds import Purpose, derive, uniform_by_key
from fmrun.world import World

SHARE_OF_GPU_FOR_DATA = 0.25
BYTES_PER_COUPLED_VALUE = 24  # float32 x0 and x1, as drawn, centred and matched


@dataclass
class Examples:
    """Rows of an array, in a new order each epoch."""

    x: np.ndarray | Tensor
    rows: np.ndarray
    encode: TrainingEncoder
    orders: dict[tuple[int, int, int], np.ndarray] = field(default_factory=dict)

    @classmethod
    def of(cls, model: Model) -> "Examples":
        """Those that it was trained on."""
        x, encode = model.modality.training_examples(model.data, model.device)
        return cls(x, model.data.train, encode)

    def at(self, positions: np.ndarray, seed: int, purpose: int) -> np.ndarray:
        """The rows at these positions of the endless sequence of epochs."""
        epochs, places = np.divmod(positions, len(self.rows))
        keys = [(seed, purpose, epoch) for epoch in range(epochs[0], epochs[-1] + 1)]
        self.orders = {key: self.orders[key] if key in self.orders else self.shuffled(key) for key in keys}
        return np.concatenate([self.orders[key][places[epochs == key[2]]] for key in keys])

    def shuffled(self, key: tuple[int, int, int]) -> np.ndarray:
        return np.random.default_rng(key).permutation(self.rows)

    def take(self, rows: np.ndarray, uniform: Callable[..., Tensor] | None = None) -> Tensor:
        """In model space. An encoding that is random uses `uniform`, or else numbers that depend on the row alone."""
        x = (
            self.x[moved(torch.from_numpy(rows), self.x.device)]
            if isinstance(self.x, Tensor)
            else torch.from_numpy(self.x[rows])
        )

        def by_row(*shape: int) -> Tensor:
            return torch.from_numpy(uniform_by_key(rows, math.prod(shape))).view(-1, *shape).to(x.device, torch.float32)

        return self.encode(x, uniform or by_row)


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
    paired: bool = False  # row i of the source belongs to row i of the data
    noisy: bool = False
    augmentation: Augmentation | None = None
    labelled_augmentation: Augmentation | None = None
    condition: Condition | None = None  # which places the conditions for OT
    condition_dropout: float = 0.0

    def __post_init__(self) -> None:
        self.coupled = not isinstance(self.coupling, Independent)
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
        self.device = torch.device("cpu")

    def hold_on_device(self) -> None:
        """Couplings are solved on the host, so their data stays there."""
        held = [examples for examples in (self.data, self.source) if examples]
        if self.world.device.type == "cuda" and not self.coupled:
            room = SHARE_OF_GPU_FOR_DATA * torch.cuda.get_device_properties(self.world.device).total_memory
            if sum(examples.x.nbytes for examples in held) <= room:
                self.device = self.world.device
                for examples in held:
                    examples.x = torch.tensor(examples.x, device=self.device)

    def batches(self, first_step: int, ahead: bool) -> Generator[Batch, None, None]:
        """This process's batches from a step on. With `ahead`, a thread prepares them while steps run."""
        steps = self.block_size // self.batch_size
        share = self.batch_size // self.world.size
        first_block, skip = divmod(first_step, steps)
        numbers = count(first_block)
        for block in prefetched(self.block, numbers) if ahead else map(self.block, numbers):
            for step in range(skip, steps):
                yield block.part(slice(step * share, (step + 1) * share)) if steps > 1 else block
            skip = 0

    def block(self, number: int) -> Batch:
        """One or more steps' examples. Random numbers are drawn for all processes, so their count is immaterial."""
        size, device = self.block_size, self.device
        generator = torch.Generator(device).manual_seed(derive(self.seed, Purpose.NOISE, number))
        own_share = slice(self.world.rank, None, self.world.size)
        # A coupling needs all ranks' examples. Without one, a rank loads only its own.
        loaded, kept = (slice(None), own_share) if self.coupled else (own_share, slice(None))

        positions = np.arange(number * size, (number + 1) * size)
        rows = self.data.at(positions, self.seed, Purpose.DATA_ORDER)[loaded]

        def uniform(*shape: int) -> Tensor:
            return torch.rand(size, *shape, generator=generator, device=device)[loaded]

        epochs = positions[loaded] // len(self.data.rows)
        x1, cond = self.data.take(rows, uniform), self.conditions(rows + self.conditions.varies_over * epochs, device)

        def normal() -> Tensor:
            return torch.randn(size, *x1.shape[1:], generator=generator, device=device)[loaded]

        if self.augmentation:
            x1, cond = self.augmentation(x1, cond, uniform)
        if not self.paired:  # reflow's pairs are residuals already
            x1 = to_residual(x1, cond)
        if self.source is None:
            x0 = normal()
        else:
            x0 = self.source.take(
                rows if self.paired else self.source.at(positions, self.seed, Purpose.SOURCE_ORDER)[loaded], uniform
            )
        # One time from each equal slice of the distribution lowers the gradient's variance.
        strata = torch.arange(size, device=device)[loaded] % self.batch_size
        batch = Batch(
            x0, x1, self.times((strata + uniform()) / self.batch_size), normal() if self.noisy else None, cond
        )
        if self.coupled:
            parts = (batch.part(slice(start, start + self.coupled_size)) for start in range(0, size, self.coupled_size))
            matched = [self.coupling(part.x0, part.x1, self.for_coupling(part.cond), generator) for part in parts]
            batch = batch._replace(x0=torch.cat(matched))
        if cond:
            batch.cond["keep"] = uniform() >= self.condition_dropout
        if self.labelled_augmentation:  # after the coupling, so that x0 says nothing of what was done
            x1, cond = self.labelled_augmentation(batch.x1, batch.cond, uniform)
            batch = batch._replace(x1=x1, cond=cond)
        batch = batch._replace(uniform=uniform(2)).part(kept)
        return batch if device == self.world.device else batch.map(lambda value: value.contiguous().pin_memory())

    def for_coupling(self, cond: Cond) -> Cond:
        position = self.condition.position(cond) if self.condition else None
        return cond if position is None else cond | {"position": position}


def prefetched(make: Callable[[int], Batch], numbers: Iterator[int]) -> Iterator[Batch]:
    with ThreadPoolExecutor(1) as thread:
        pending = deque(thread.submit(make, next(numbers)) for _ in range(2))
        for number in numbers:
            pending.append(thread.submit(make, number))
            yield pending.popleft().result()
