"""What every reader returns."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fmrun.data.codecs import Codec
from fmrun.data.tables.schema import Schema


@dataclass(frozen=True)
class Files:
    """Those that a dataset's rows came from."""

    root: Path
    suffixes: Collection[str]
    skipped: Collection[int]  # by their position in the folder
    clips: list[int] | None  # how many rows each gave, if they aren't pictures


@dataclass(frozen=True)
class Dataset:
    """Examples in their own units, and which of them are held out."""

    x: np.ndarray  # uint8 with channels last for pictures and clips, else floats (n, ...); may be memory-mapped
    train: np.ndarray  # indices into x
    test: np.ndarray  # held-out indices; empty if there are too few examples to spare any
    codec: Codec  # fitted to the training rows
    fingerprint: str  # changes when the examples, their conditions or the split do, not when files move
    labels: np.ndarray | None = None  # int64 (n,), indices into classes
    classes: tuple[str, ...] = ()
    captions: Sequence[str] | None = None
    schema: Schema | None = None  # what a table's columns hold; its empty cells are NaN in x
    paired: np.ndarray | None = None  # a vector or a picture for each example, to condition on, as it was stored
    files: Files | None = None  # if it is a folder
    is_series: bool = False  # whether floats (n, channels, time, ...) are signals or clips, and not just points

    def shuffled(self, held_out: bool = False) -> np.ndarray:
        """The training or the held-out rows in a fixed random order, since files are often sorted by class."""
        return np.random.default_rng(0).permutation(self.test if held_out else self.train)
