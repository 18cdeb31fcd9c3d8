"""Real numbers along one axis, as (channels, length)."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from fmrun.data.chunks import chunks
from fmrun.data.codecs import Standardize
from fmrun.data.dataset import Dataset
from fmrun.metrics.scoring import Scoring, standardised_channels
from fmrun.metrics.series import SeriesSuite
from fmrun.modalities.fields import with_channels_at
from fmrun.modalities.modality import Effort, Modality
from fmrun.modalities.scaling import picture_defaults
from fmrun.plots.curves import MOST_CURVES, animate_curves, draw_curves


class Signals(Modality):
    architecture, autoguidance = "unet", 1.25
    usual_count, most_drawn, draws_trajectories = 64, MOST_CURVES, False

    @staticmethod
    def suits(data: Dataset) -> bool:
        return data.x.ndim == 3 and data.is_series

    def fit(self, data: Dataset, device: torch.device) -> dict[str, Any]:
        return {"codec": per_channel_keeping_constants(data).state()}

    def noise(self) -> Modality:
        return Signals(Standardize(0, 1).state())

    def defaults(self, data: Dataset, effort: Effort) -> dict[str, Any]:
        # A signal's loudness and spectrum span more orders of magnitude than a picture's, and so must the noise.
        wide = {"name": "logit_normal", "mean": 0.5, "std": 2.0}
        return picture_defaults(effort, len(data.train)) | {"augment": 0.0, "time": wide}

    def from_array(self, x: np.ndarray, shape: tuple[int, ...], file: Path) -> np.ndarray:
        return super().from_array(with_channels_at(1, x, shape), shape, file)

    def scoring(self, data: Dataset) -> Scoring:
        return Scoring(data, standardised_channels(data), partial(SeriesSuite, shape=data.x.shape[1:]))

    def draw(
        self, path: Path, x: np.ndarray, names: Sequence[str], real: np.ndarray | None, trajectories: np.ndarray | None
    ) -> None:
        draw_curves(path, x, names, real)

    def animate(self, path: Path, trajectories: np.ndarray, names: Sequence[str]) -> None:
        animate_curves(path, trajectories, names)


def per_channel_keeping_constants(data: Dataset) -> Standardize:
    """A value that every example shares, such as a path's starting point, comes back exactly."""
    codec, first = Standardize.fit(data.x, data.train, per_channel=True), data.x[data.train[0]]
    constant = np.ones(first.shape, bool)
    for part in chunks(data.x, data.train):
        constant &= (part == first).all(0)
        if not constant.any():
            return codec
    return Standardize(np.where(constant, first, codec.mean.values), np.where(constant, 0, codec.scale.values))
