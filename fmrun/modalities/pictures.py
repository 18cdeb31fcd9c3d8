"""8-bit pictures, as (height, width, channels)."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fmrun.data.codecs import Pixels
from fmrun.data.dataset import Dataset
from fmrun.data.layouts import as_uint8
from fmrun.errors import UserError
from fmrun.metrics.scoring import Scoring, raw_values
from fmrun.metrics.suites import ArraySuite
from fmrun.modalities.fields import Fields, with_channels_at
from fmrun.modalities.modality import Modality

SMALLEST_SIDE_FOR_INCEPTION = 16


class Pictures(Fields):
    has_images, keeps_its_scaling, autoguidance = True, True, 1.25

    @staticmethod
    def suits(data: Dataset) -> bool:
        return data.x.ndim == 4 and data.x.dtype == np.uint8

    def clamp(self, x: Tensor) -> Tensor:
        return self.codec.clamp(x) if isinstance(self.codec, Pixels) else x

    def dequantize(self, x: Tensor, uniform: Tensor) -> Tensor:
        return x - 0.5 + uniform

    def decode_between(self, other: Modality, x: Tensor, share: float) -> Tensor:
        """Noise has no levels of its own, so it is shown on the pictures' scale."""
        if not isinstance(other, Pictures):
            return self.decode(x)
        return torch.lerp(self.decode(x).float(), other.decode(x).float(), share).round().to(torch.uint8)

    def reader_options(self, shape: tuple[int, ...]) -> dict[str, Any]:
        return {"size": list(shape[:2]), "channels": shape[2]}

    def from_array(self, x: np.ndarray, shape: tuple[int, ...], file: Path) -> np.ndarray:
        x = with_channels_at(-1, x, shape)
        pictures = x if x.dtype == np.uint8 else as_uint8(x)
        if pictures is None:
            raise UserError(f"'{file}' holds {x.dtype}, but pictures must be uint8, from 0 to 255.")
        return pictures

    def scoring(self, data: Dataset) -> Scoring:
        _, height, width, channels = data.x.shape
        features = "inception" if min(height, width) >= SMALLEST_SIDE_FOR_INCEPTION else "raw"
        pixels = raw_values(data, "pixels in [0, 1]", lambda x: x / 255)
        return Scoring(data, pixels, ArraySuite, features, suits_networks=channels in (1, 3))

    def as_pictures(self, x: np.ndarray) -> np.ndarray:
        return x
