"""Reflow's training data: source points, and where a teacher takes them."""

import shutil
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from torch import Tensor

from fmrun.conditions import Values
from fmrun.data.chunks import map_array, write_chunks
from fmrun.errors import Interrupted
from fmrun.files import atomic
from fmrun.flow.sampler import Sampler
from fmrun.model.pipeline import Pipeline, Solved
from fmrun.model.starts import StartingPoints
from fmrun.progress import Progress
from fmrun.seeds import Purpose
from fmrun.signals import handling
from fmrun.training.stream import Examples
from fmrun.world import World, batches

BATCHES_PER_SHARD = 8
NAMES = ("x0", "x1", "keys")
Arrays = tuple[np.ndarray, np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Pairs:
    """Memory-mapped, in model space. Row i of each array belongs to one pair."""

    x0: np.ndarray
    x1: np.ndarray
    keys: np.ndarray  # of their conditions

    @classmethod
    def load(cls, folder: Path) -> Pairs:
        return cls(*(map_array(folder / f"{name}.npy") for name in NAMES))


@dataclass(frozen=True)
class Inversion:
    """A share of the pairs runs backwards from real examples."""

    share: float
    data: Examples
    conditions: Values  # of the data's rows
    sampler: Sampler

    def backwards(self, pipeline: Pipeline, indices: range) -> Iterator[Arrays]:
        rows = self.data.at(np.asarray(indices), pipeline.seed, Purpose.DATA_ORDER)
        starts = StartingPoints(lambda part: self.data.take(rows[part.start : part.stop]))
        inverse = replace(pipeline, starts=starts, conditions=self.conditions.in_order(rows))
        return inverse.run(
            self.sampler, range(len(rows)), lambda batch: pairs_of(batch.end, batch.start, batch, inverse)
        )


def pairs_of(x0: Tensor, x1: Tensor, batch: Solved, pipeline: Pipeline) -> Arrays:
    return x0.cpu().numpy(), x1.cpu().numpy(), pipeline.conditions.keys(np.asarray(batch.indices))


@dataclass(frozen=True)
class PairMaker:
    pipeline: Pipeline
    sampler: Sampler
    inversion: Inversion | None = None

    def batches(self, indices: range) -> Iterator[Arrays]:
        pipeline, share = self.pipeline, self.inversion.share if self.inversion else 0
        real = range(int(share * indices.start), int(share * indices.stop))
        yield from pipeline.run(
            self.sampler, indices[len(real) :], lambda batch: pairs_of(batch.start, batch.end, batch, pipeline)
        )
        if self.inversion and real:
            yield from self.inversion.backwards(pipeline, real)

    def shard(self, path: Path, indices: range) -> float:
        """Write one shard unless it exists. Returns the seconds that it took, now or earlier."""
        if not path.exists():
            started = time.monotonic()
            arrays = map(np.concatenate, zip(*self.batches(indices), strict=True))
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
        shards = batches(most, BATCHES_PER_SHARD * self.pipeline.batch_size)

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
