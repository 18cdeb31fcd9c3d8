"""A frozen autoencoder between pictures and latents (Rombach et al., 2022)."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fmrun.data.chunks import map_array
from fmrun.data.codecs import Pixels
from fmrun.data.dataset import Dataset
from fmrun.data.pretrained.hub import checksums, load_frozen, loading, require_unchanged
from fmrun.data.pretrained.pipelines import folder_of
from fmrun.data.slow_arrays import cached_array
from fmrun.errors import require
from fmrun.files import digest

PIXELS_PER_PASS = {"cuda": 2**20, "cpu": 2**16}  # bounds the activations, which dwarf the pictures
SIGNED = Pixels([127.5], [127.5])


class Autoencoder:
    """A diffusers AutoencoderKL, loaded when first needed. `sha256` are the checksums that its files must have."""

    def __init__(self, model: str, sha256: dict[str, str] | None = None) -> None:
        self.model, self.sha256 = model, sha256

    @cached_property
    def network(self) -> Any:
        with loading("diffusers", self.model, "stabilityai/sd-vae-ft-mse") as diffusers, torch.inference_mode(False):
            kind = diffusers.AutoencoderKL.load_config(folder_of(self.model)).get("_class_name")
            if kind != "AutoencoderKL":
                raise ValueError(f"it is a {kind}, not an AutoencoderKL")
            network = load_frozen(diffusers.AutoencoderKL, folder_of(self.model), low_cpu_mem_usage=False)
        require_unchanged(folder_of(self.model), self.sha256)
        return network

    @property
    def reduction(self) -> int:
        return 2 ** (len(self.network.config.block_out_channels) - 1)

    def checksums(self) -> dict[str, str]:
        if not checksums(folder_of(self.model)):
            _ = self.network  # downloads it
        require_unchanged(folder_of(self.model), self.sha256)
        return checksums(folder_of(self.model))

    @torch.no_grad()
    def encode(self, pictures: Tensor) -> Tensor:
        """The posterior's mean for uint8 (n, H, W, C)."""
        _, height, width, channels = pictures.shape
        network = self.network.to(pictures.device)
        expected = network.config.in_channels
        require(
            height % self.reduction == 0 and width % self.reduction == 0,
            f"This autoencoder needs sides that are multiples of {self.reduction}, but the pictures are "
            f"{height}x{width}. Resize them (for a folder, with dataset.size), or leave codec=vae out.",
        )
        require(
            channels in (1, expected),
            f"This autoencoder takes {expected} channels, but the pictures have {channels}. Convert them.",
        )
        parts = pictures.expand(-1, -1, -1, expected).split(pictures_per_pass(height * width, pictures.device))
        return torch.cat([network.encode(SIGNED.encode(part)).latent_dist.mean for part in parts])

    @torch.no_grad()
    def decode(self, latents: Tensor, channels: int) -> Tensor:
        network, pictures = self.network.to(latents.device), []
        pixels = latents.shape[2] * latents.shape[3] * self.reduction**2
        for part in latents.float().split(pictures_per_pass(pixels, latents.device)):
            colours = network.decode(part).sample
            pictures.append(SIGNED.decode(colours.mean(1, keepdim=True) if channels == 1 else colours))
        return torch.cat(pictures)

    def cached_latents(self, data: Dataset, device: torch.device) -> np.ndarray:
        """Of all the dataset's pictures, memory-mapped."""

        def encode(rows: range) -> np.ndarray:
            return self.encode(torch.tensor(data.x[rows.start : rows.stop], device=device)).cpu().numpy()

        key = digest(data.fingerprint, self.checksums())
        batch_size = pictures_per_pass(data.x.shape[1] * data.x.shape[2], device)
        return map_array(cached_array(f"latents/{key}.npy", "Encoding pictures", len(data.x), batch_size, encode))


def pictures_per_pass(pixels: int, device: torch.device) -> int:
    return max(1, PIXELS_PER_PASS.get(device.type, PIXELS_PER_PASS["cpu"]) // pixels)
