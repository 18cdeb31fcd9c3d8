"""8-bit clips, as (frames, height, width, channels)."""

from functools import partial
from typing import Any

import numpy as np
import torch

from fmrun.data.dataset import Dataset
from fmrun.errors import require
from fmrun.metrics.scoring import Scoring, raw_values
from fmrun.metrics.series import SeriesSuite
from fmrun.modalities.pictures import Pictures
from fmrun.modalities.volumes import Volumes


class Clips(Volumes, Pictures):
    """Trained and drawn as volumes are, with the 256 levels of pictures."""

    has_images, keeps_its_scaling, autoguidance = False, False, 1.0

    @staticmethod
    def suits(data: Dataset) -> bool:
        return data.x.ndim == 5 and data.x.dtype == np.uint8

    def fit(self, data: Dataset, device: torch.device) -> dict[str, Any]:
        require(self.suits(data), f"This needs 8-bit clips, but the data is {data.x.dtype} of shape {data.x.shape}.")
        return {"codec": data.codec.state()}

    def reader_options(self, shape: tuple[int, ...]) -> dict[str, Any]:
        return super().reader_options(shape[1:]) | {"frames": shape[0]}

    def scoring(self, data: Dataset) -> Scoring:
        pixels = raw_values(data, "pixels in [0, 1]", lambda x: x.movedim(-1, 1) / 255)
        return Scoring(data, pixels, partial(SeriesSuite, shape=(data.x.shape[-1], *data.x.shape[1:-1])))
