"""Real numbers on a grid, as (channels, height, width)."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fmrun.data.codecs import Standardize
from fmrun.data.dataset import Dataset
from fmrun.flow.flow import Cond
from fmrun.flow.residuals import moved_with_example
from fmrun.modalities.augmentation import LabelledMoves
from fmrun.modalities.modality import Augmentation, Effort, Modality
from fmrun.modalities.scaling import picture_defaults
from fmrun.plots.pictures import MOST_IMAGES, animate_pictures, draw_pictures


class Fields(Modality):
    architecture = "unet"
    usual_count, most_drawn, draws_trajectories = 64, MOST_IMAGES, False

    @staticmethod
    def suits(data: Dataset) -> bool:
        return data.x.ndim == 4 and data.x.dtype != np.uint8

    def noise(self) -> Modality:
        return Fields(Standardize(0, 1).state())

    def defaults(self, data: Dataset, effort: Effort) -> dict[str, Any]:
        return picture_defaults(effort, len(data.train))

    def augmentation(self, flip: bool) -> Augmentation | None:
        return mirror_half if flip else None

    def labelled_augmentation(self, probability: float) -> LabelledMoves:
        return LabelledMoves(probability)

    def from_array(self, x: np.ndarray, shape: tuple[int, ...], file: Path) -> np.ndarray:
        return super().from_array(with_channels_at(1, x, shape), shape, file)

    def as_pictures(self, x: np.ndarray) -> np.ndarray:
        """uint8 with channels last, and the values stretched over the grey scale."""
        low, high = np.quantile(x, [0.005, 0.995])
        return np.moveaxis((255 * ((x - low) / (high - low or 1)).clip(0, 1)).astype(np.uint8), 1, -1)

    def draw(
        self, path: Path, x: np.ndarray, names: Sequence[str], real: np.ndarray | None, trajectories: np.ndarray | None
    ) -> None:
        draw_pictures(path, self.as_pictures(x), names)

    def animate(self, path: Path, trajectories: np.ndarray, names: Sequence[str]) -> None:
        animate_pictures(path, np.stack([self.as_pictures(state) for state in trajectories]), names)


def with_channels_at(axis: int, x: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """x with channels added at `axis`, 1 or -1, or moved there from the other end, if that gives this shape."""
    if x.shape[1:] == shape or x.ndim - len(shape) not in (0, 1):
        return x
    rearranged = np.expand_dims(x, axis) if x.ndim == len(shape) else np.moveaxis(x, -axis, axis)
    return rearranged if rearranged.shape[1:] == shape else x


def mirror_half(x: Tensor, cond: Cond, uniform: Callable[[], Tensor]) -> tuple[Tensor, Cond]:
    chosen = uniform().view(-1, *[1] * (x.ndim - 1)) < 0.5

    def mirrored(grid: Tensor) -> Tensor:
        return torch.where(chosen, grid.flip(-1), grid)

    return mirrored(x), moved_with_example(cond, mirrored)
