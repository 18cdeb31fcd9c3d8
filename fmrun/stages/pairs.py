"""Reflow's training data: source points, and where a teacher takes them."""

import shutil
import time
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from fmrun.data.chunks import map_array, write_chunks
from fmrun.errors import Interrupted, require
from fmrun.files import atomic
from fmrun.flow.sampler import Sampler
from fmrun.model.conditions import Conditions
from fmrun.model.draws import Draws
from fmrun.progress import Progress
from fmrun.signals import handling
from fmrun.training.stream import Examples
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


@dataclass(frozen=True)
class PairMaker:
    draws: Draws
    sampler: Sampler
    batch_size: int
    inversion: Inversion | None = None

    def batch(self, part: range) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        draws, inversion, number = self.draws, self.inversion, part.start // self.batch_size
        if inversion and int((number + 1) * inversion.share) > (done := int(number * inversion.share)):
            rows = inversion.data.at(done * self.batch_size + np.arange(len(part)), draws.seed, 0)
            x1 = inversion.data.take(rows)
            conditions = replace(inversion.conditions, keys=lambda _: inversion.conditions.keys(rows))
            x0 = replace(draws, starts=lambda _: x1, conditions=conditions).solve(inversion.sampler, part).x
        else:
            x0, x1, conditions = draws.starts(part), draws.solve(self.sampler, part).x, draws.conditions
        require(torch.isfinite(x0).all() and torch.isfinite(x1).all(), "The teacher gave NaN. Raise nfe.")
        return x0.cpu().numpy(), x1.cpu().numpy(), conditions.keys(np.asarray(part))

    def shard(self, path: Path, indices: range) -> float:
        """Write one shard unless it exists. Returns the seconds that it took, now or earlier."""
        if not path.exists():
            started = time.monotonic()
            parts = [indices[part.start : part.stop] for part in batches(len(indices), self.batch_size)]
            arrays = map(np.concatenate, zip(*map(self.batch, parts), strict=True))
            with atomic(path) as draft:
                np.savez(draft, **dict(zip(NAMES, arrays, strict=True)), seconds=time.monotonic() - started)
        with np.load(path) as stored:
            return float(stored["seconds"])

    def make(self, folder: Path, most: int, seconds: float | None, world: World) -> float:
        """Fill `folder` with `most` pairs, or as many as fit in `seconds`. Returns the seconds spent."""
        shards = batches(most, BATCHES_PER_SHARD * self.batch_size)
        paths: list[Path] = []
        spent, received = 0.0, [0]
        with handling(received.append), Progress("Making pairs", 1, quiet=not world.main) as progress:
            for wave in batches(len(shards), world.size):
                paths += [folder / "shards" / f"{shards[i].start}-{shards[i].stop}.npz" for i in wave]
                mine = wave[world.rank : world.rank + 1]
                took, signal = world.largest(sum(self.shard(paths[i], shards[i]) for i in mine), received[-1])
                if signal:
                    raise Interrupted(int(signal))
                spent += took
                progress.advance(
                    max(wave.stop / len(shards), spent / seconds if seconds else 0) - progress.done
                )
                if seconds and spent + took / 2 > seconds:
                    break
        world.once(lambda: merge(paths, folder))
        return spent


def merge(shards: list[Path], folder: Path) -> None:
    for name in NAMES:
        with atomic(folder / f"{name}.npy") as draft:
            write_chunks(draft, (np.ascontiguousarray(np.load(shard)[name]) for shard in shards))


def discard_shards(folder: Path) -> None:
    shutil.rmtree(folder / "shards", ignore_errors=True)
