"""Real numbers along three axes, as (channels, frames, height, width): fields that change, or volumes."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from fmrun.data.codecs import Standardize
from fmrun.data.dataset import Dataset
from fmrun.errors import UserError
from fmrun.metrics.scoring import Scoring, standardised_channels
from fmrun.metrics.series import SeriesSuite
from fmrun.modalities.augmentation import LabelledMoves
from fmrun.modalities.fields import Fields
from fmrun.modalities.modality import Effort, Modality
from fmrun.modalities.signals import per_channel_keeping_constants
from fmrun.plots.clips import MOST_CLIPS, animate_clips, draw_clips


class Volumes(Fields):
    usual_count, most_drawn = 16, MOST_CLIPS

    @staticmethod
    def suits(data: Dataset) -> bool:
        return data.x.ndim == 5 and data.x.dtype != np.uint8 and data.is_series

    def fit(self, data: Dataset, device: torch.device) -> dict[str, Any]:
        return {"codec": per_channel_keeping_constants(data).state()}

    def noise(self) -> Modality:
        return Volumes(Standardize(0, 1).state())

    def defaults(self, data: Dataset, effort: Effort) -> dict[str, Any]:
        # Frames repeat one another, so what they show is settled under more noise than a picture's is.
        early = {"name": "logit_normal", "mean": -1.3, "std": 1.3}
        return super().defaults(data, effort) | {"augment": 0.0, "time": early}

    def labelled_augmentation(self, probability: float) -> LabelledMoves:
        raise UserError("augment= needs pictures. Leave it out, or mirror clips with flip=true.")

    def scoring(self, data: Dataset) -> Scoring:
        return Scoring(data, standardised_channels(data), partial(SeriesSuite, shape=data.x.shape[1:]))

    def draw(
        self, path: Path, x: np.ndarray, names: Sequence[str], real: np.ndarray | None, trajectories: np.ndarray | None
    ) -> None:
        draw_clips(path, self.as_pictures(x), names)

    def animate(self, path: Path, trajectories: np.ndarray, names: Sequence[str]) -> None:
        animate_clips(path, np.stack([self.as_pictures(state) for state in trajectories]), names)
