"""Reflow's training data: source points, and where a teacher takes them."""

import shutil
import time
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from fmrun.data.chunks import map_array, write_chunks
from fmrun.errors import Interrupted, require
from fmrun.files import atomic
from fmrun.flow.sampler import Sampler
from fmrun.model.conditions import Conditions
from fmrun.model.draws import Draws, Starts
from fmrun.progress import Progress
from fmrun.signals import handling
from fmrun.training.stream import DATA_ORDER, Examples
from fmrun.world import World, batches

BATCHES_PER_SHARD = 8
NAMES = ("x0", "x1", "keys")


@dataclass(frozen=True)
class Pairs:
    """Memory-mapped, in model space. Row i of each array belongs to one pair."""

    x0: np.ndarray
    x1: np.ndarray
    keys: np.ndarray  # of their conditions

    @classmethod
    def load(cls, folder: Path) -> "Pairs":
        return cls(*(map_array(folder / f"{name}.npy") for name in NAMES))


@dataclass(frozen=True)
class Inversion:
    """A share of the pairs runs backwards from real examples."""

    share: float
    data: Examples
    conditions: Conditions  # of the data's rows
    sampler: Sampler

    def backwards(self, draws: Draws, part: range) -> tuple[np.ndarray, ...]:
        rows = self.data.at(np.asarray(part), draws.seed, DATA_ORDER)
        x1, conditions = self.data.take(rows), self.conditions.in_order(rows)
        x0 = replace(draws, starts=Starts(lambda _: x1), conditions=conditions).solve(self.sampler, range(len(rows))).x
        return x0.cpu().numpy(), x1.cpu().numpy(), self.conditions.keys(rows)


@dataclass(frozen=True)
class PairMaker:
    draws: Draws
    sampler: Sampler
    batch_size: int
    inversion: Inversion | None = None

    def batch(self, part: range) -> tuple[np.ndarray, ...]:
        share = self.inversion.share if self.inversion else 0
        real = range(int(share * part.start), int(share * part.stop))
        pieces = [self.forwards(part[len(real) :])] if len(real) < len(part) else []
        if self.inversion and real:
            pieces.append(self.inversion.backwards(self.draws, real))
        x0, x1, keys = map(np.concatenate, zip(*pieces, strict=True))
        require(np.isfinite(x0).all() and np.isfinite(x1).all(), "The teacher gave NaN. Raise nfe.")
        return x0, x1, keys

    def forwards(self, part: range) -> tuple[np.ndarray, ...]:
        x0, x1 = self.draws.starts(part), self.draws.solve(self.sampler, part).x
        return x0.cpu().numpy(), x1.cpu().numpy(), self.draws.conditions.keys(np.asarray(part))

    def shard(self, path: Path, indices: range) -> float:
        """Write one shard unless it exists. Returns the seconds that it took, now or earlier."""
        if not path.exists():
            started = time.monotonic()
            parts = [indices[part.start : part.stop] for part in batches(len(indices), self.batch_size)]
            arrays = map(np.concatenate, zip(*map(self.batch, parts), strict=True))
            with atomic(path) as draft:
                np.savez(
                    draft,
                    allow_pickle=False,
                    **dict(zip(NAMES, arrays, strict=True)),
                    seconds=time.monotonic() - started,
                )
        with np.load(path) as stored:
            return float(stored["seconds"])

    def make(self, folder: Path, most: int, seconds: float | None, world: World) -> float:
        """Fill `folder` with `most` pairs, or as many as fit in `seconds`. Returns the seconds spent."""
        shards = batches(most, BATCHES_PER_SHARD * self.batch_size)

        def path(i: int) -> Path:
            return folder / "shards" / f"{shards[i].start}-{shards[i].stop}.npz"

        spent, received = 0.0, [0]
        with handling(received.append), Progress("Making pairs", 1, quiet=not world.main) as progress:
            for wave in batches(len(shards), world.size):
                took = max(world.share(lambda i: self.shard(path(i), shards[i]), wave))
                (signal,) = world.largest(received[-1])
                if signal:
                    raise Interrupted(int(signal))
                spent += took
                progress.advance(max(wave.stop / len(shards), spent / seconds if seconds else 0) - progress.done)
                if seconds and spent + took / 2 > seconds:
                    break
        world.once(lambda: merge([path(i) for i in range(wave.stop)], folder))
        return spent


def merge(shards: list[Path], folder: Path) -> None:
    for name in NAMES:
        with atomic(folder / f"{name}.npy") as draft:
            write_chunks(draft, (np.ascontiguousarray(np.load(shard)[name]) for shard in shards))


def discard_shards(folder: Path) -> None:
    shutil.rmtree(folder / "shards", ignore_errors=True)
