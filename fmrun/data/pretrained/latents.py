"""Pictures as the latents of a pretrained autoencoder (Rombach et al., 2022)."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from fmrun.data.chunks import map_array, write_chunks
from fmrun.data.codecs import Codec, Pixels, Standardize
from fmrun.data.dataset import Dataset
from fmrun.data.pretrained.hub import identify, load_frozen, loading, locate
from fmrun.errors import UserError, require
from fmrun.files import cached, digest
from fmrun.progress import Progress

PIXELS_PER_PASS = {"cuda": 2**20, "cpu": 2**16}  # bounds the activations, which dwarf the pictures
SIGNED = Pixels([127.5], [127.5])


class Latent:
    """uint8 (n, H, W, `channels`) <-> the autoencoder's posterior mean, standardised per channel."""

    columns: tuple[str, ...] = ()
    label_column: str | None = None

    def __init__(self, model: str, channels: int, mean: ArrayLike, scale: ArrayLike) -> None:
        self.model, self.channels, self.standardize = model, channels, Standardize(mean, scale)

    def encode(self, x: Tensor) -> Tensor:
        autoencoder = _load(self.model, x.device)
        parts = x.split(_pictures_per_pass(x.shape[1] * x.shape[2], x.device))
        return self.standardize.encode(torch.cat([_posterior_mean(autoencoder, part) for part in parts]))

    @torch.no_grad()
    def decode(self, x: Tensor) -> Tensor:
        autoencoder = _load(self.model, x.device)
        step = _pictures_per_pass(x.shape[2] * x.shape[3] * _reduction(autoencoder) ** 2, x.device)
        pictures = []
        for latents in self.standardize.decode(x).float().split(step):
            colours = autoencoder.decode(latents).sample
            pictures.append(SIGNED.decode(colours.mean(1, keepdim=True) if self.channels == 1 else colours))
        return torch.cat(pictures)

    @property
    def log_jacobian(self) -> float:
        raise UserError("A model trained with codec=vae has no likelihood in pixels. Leave that metric out.")

    def state(self) -> dict[str, Any]:
        statistics = {key: self.standardize.state()[key] for key in ("mean", "scale")}
        return {"name": "latent", "model": self.model, "channels": self.channels, **statistics}


def to_latents(data: Dataset, model: str, device: torch.device | str) -> tuple[Dataset, Codec]:
    """The dataset as cached latents, and the codec from pictures to the same model space."""
    require(
        data.x.dtype == np.uint8,
        f"codec=vae needs pictures, but the data is {data.x.dtype} of shape {data.x.shape}. Leave it out.",
    )
    model, target = locate(model), torch.device(device)

    def encode_all() -> Iterator[np.ndarray]:
        autoencoder = _load(model, target)
        step = _pictures_per_pass(data.x.shape[1] * data.x.shape[2], target)
        with Progress("Encoding pictures", len(data.x)) as progress:
            for start in range(0, len(data.x), step):
                pictures = torch.tensor(data.x[start : start + step], device=target)
                yield _posterior_mean(autoencoder, pictures).cpu().numpy()
                progress.advance(len(pictures))

    key = digest(data.fingerprint, identify(model))
    x = map_array(cached(f"latents/{key}.npy", lambda draft: write_chunks(draft, encode_all())))
    fitted = Standardize.fit(x, data.train)
    latents = replace(data, x=x, codec=fitted, fingerprint=digest(data.fingerprint, "latents", model))
    return latents, Latent(model, data.x.shape[-1], fitted.mean.values, fitted.scale.values)


@lru_cache(maxsize=2)
def _load(model: str, device: torch.device) -> Any:
    with loading("diffusers", model, "stabilityai/sd-vae-ft-mse") as diffusers, torch.inference_mode(False):
        kind = diffusers.AutoencoderKL.load_config(locate(model)).get("_class_name")
        if kind != "AutoencoderKL":
            raise ValueError(f"it is a {kind}, not an AutoencoderKL")
        # Building a network draws initial weights, which must not disturb the caller's random numbers.
        with torch.random.fork_rng(devices=[]):
            return load_frozen(diffusers.AutoencoderKL, model, low_cpu_mem_usage=False).to(device)


def _reduction(autoencoder: Any) -> int:
    return 2 ** (len(autoencoder.config.block_out_channels) - 1)


def _pictures_per_pass(pixels: int, device: torch.device) -> int:
    return max(1, PIXELS_PER_PASS.get(device.type, PIXELS_PER_PASS["cpu"]) // pixels)


@torch.no_grad()
def _posterior_mean(autoencoder: Any, pictures: Tensor) -> Tensor:
    _, height, width, channels = pictures.shape
    reduction, expected = _reduction(autoencoder), autoencoder.config.in_channels
    require(
        height % reduction == 0 and width % reduction == 0,
        f"This autoencoder needs sides that are multiples of {reduction}, but the pictures are "
        f"{height}x{width}. Resize them (for a folder, with dataset.size), or leave codec=vae out.",
    )
    require(
        channels in (1, expected),
        f"This autoencoder takes {expected} channels, but the pictures have {channels}. Convert them.",
    )
    return autoencoder.encode(SIGNED.encode(pictures.expand(-1, -1, -1, expected))).latent_dist.mean
