"""Examples in their own units as floats (n, channels, *sides), and back, for conditions that change a copy of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fmrun.data.dataset import Dataset
from fmrun.modalities import Modality


def channels_first(x: Tensor) -> Tensor:
    """8-bit pictures have their channels last, and a vector is one channel."""
    return x.movedim(-1, 1).float() if x.dtype == torch.uint8 else x[:, None] if x.ndim == 2 else x


def laid_out_like(own: Tensor, grid: Tensor) -> Tensor:
    return grid.movedim(1, -1) if own.dtype == torch.uint8 else grid[:, 0] if own.ndim == 2 else grid


def stored_like(own: Tensor, grid: Tensor) -> Tensor:
    """The inverse of `channels_first`."""
    grid = grid.round().clamp(0, 255) if own.dtype == torch.uint8 else grid
    return laid_out_like(own, grid).to(own.dtype).contiguous()


def sides_of(x: np.ndarray) -> tuple[int, ...]:
    return tuple(channels_first(torch.tensor(x[:1])).shape[2:])


def model_shape(modality: Modality, data: Dataset, device: torch.device) -> list[int]:
    return list(modality.encode(torch.tensor(data.x[:1], device=device)).shape[1:])


@dataclass(frozen=True)
class Derived:
    """An array whose rows are made from another's when they are read, so that the whole is never in memory."""

    x: np.ndarray
    change: Callable[[Tensor], Tensor]

    @property
    def shape(self) -> Sequence[int]:
        return self.x.shape

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, rows: Any) -> np.ndarray:
        return self.change(torch.tensor(self.x[rows])).numpy()


def as_examples(
    modality: Modality, data: Dataset, x: Any, fingerprint: str, device: torch.device
) -> Callable[[np.ndarray], Tensor]:
    """Rows of x in model space, as the modality prepares training examples: latents are encoded once, and cached."""
    stored, encode = modality.training_examples(replace(data, x=x, fingerprint=fingerprint), device)
    return lambda rows: encode(torch.from_numpy(stored[rows]), torch.rand)
