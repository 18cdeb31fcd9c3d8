"""Where numbered samples start from, in model space."""

import sys
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fmrun.data.dataset import Dataset
from fmrun.errors import require
from fmrun.flow.noise import standard_normal
from fmrun.modalities import Modality


@dataclass(frozen=True)
class StartingPoints:
    take: Callable[[range], Tensor]
    count: int = sys.maxsize

    @classmethod
    def normal(cls, seed: int, shape: tuple[int, ...]) -> StartingPoints:
        return cls(lambda indices: standard_normal(seed, indices, shape))

    @classmethod
    def of_rows(cls, x: np.ndarray, rows: np.ndarray, modality: Modality, device: torch.device) -> StartingPoints:
        """x[rows], which are in their own units."""
        return cls(
            lambda part: modality.encode(torch.from_numpy(x[rows[part.start : part.stop]]).to(device)), len(rows)
        )

    def __call__(self, indices: range) -> Tensor:
        self.require(indices.stop)
        return self.take(indices)

    def require(self, n: int) -> None:
        require(n <= self.count, f"This needs {n} starting points, and there are {self.count}. Lower n.")


def shuffled_source(source: Dataset, seed: int, held_out: bool) -> np.ndarray:
    """A source dataset's training rows, after its held-out ones if those may be used."""
    random = np.random.default_rng(seed)
    splits = [source.test, source.train] if held_out else [source.train]
    return np.concatenate([random.permutation(split) for split in splits])
