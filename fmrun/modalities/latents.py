"""Pictures as the latents of a pretrained autoencoder: its posterior's mean, standardised per channel."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from fmrun.data.codecs import Standardize
from fmrun.data.dataset import Dataset
from fmrun.data.pretrained.autoencoder import Autoencoder
from fmrun.data.pretrained.hub import locate
from fmrun.errors import UserError, require
from fmrun.modalities.modality import Augmentation, TrainingEncoder
from fmrun.modalities.pictures import Pictures


class Latents(Pictures):
    def __init__(
        self, model: str, codec: dict[str, Any] | None = None, channels: int = 3, sha256: dict[str, str] | None = None
    ) -> None:
        super().__init__(codec)
        self.autoencoder, self.channels = Autoencoder(model, sha256), channels

    @staticmethod
    def suits(data: Dataset) -> bool:
        """It has to be asked for."""
        return False

    def fit(self, data: Dataset, device: torch.device) -> dict[str, Any]:
        require(
            Pictures.suits(data),
            f"codec=vae needs pictures, but the data is {data.x.dtype} of shape {data.x.shape}. Leave it out.",
        )
        return {
            "model": locate(self.autoencoder.model),
            "codec": Standardize.fit(self.autoencoder.cached_latents(data, device), data.train).state(),
            "channels": data.x.shape[-1],
            "sha256": self.autoencoder.checksums(),
        }

    def encode(self, x: Tensor) -> Tensor:
        return self.codec.encode(self.autoencoder.encode(x))

    def decode(self, x: Tensor) -> Tensor:
        return self.autoencoder.decode(self.codec.decode(x), self.channels)

    def log_jacobian(self, x: Tensor, drawn: Tensor | None = None) -> Tensor:
        raise UserError("A model trained with codec=vae has no likelihood in pixels. Leave that metric out.")

    def training_examples(self, data: Dataset, device: torch.device) -> tuple[np.ndarray, TrainingEncoder]:
        return self.autoencoder.cached_latents(data, device), lambda rows, uniform: self.codec.encode(rows)

    def augmentation(self, flip: bool) -> Augmentation | None:
        require(not flip, "Cached latents can't be flipped. Set flip=false.")
        return None
