"""What turns examples into the vectors that distances are measured between."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor


@dataclass(frozen=True)
class Extractor:
    """Examples in their own units (uint8 NHWC, or floats) to float32 features (n, d) on the CPU."""

    protocol: dict[str, Any]  # everything that decides the features, as plain values
    embed: Callable[[Tensor], Tensor]  # one batch, given on the CPU
    device: torch.device
    batch_size: int
    width: int  # features per example

    @property
    def name(self) -> str:
        return self.protocol["name"]

    @property
    def is_network(self) -> bool:
        return self.name != "raw"

    def __call__(self, x: Tensor) -> Tensor:
        # Precision is part of the protocol, so a caller's autocast must not reach the network.
        with torch.no_grad(), torch.autocast(self.device.type, enabled=False):
            return torch.cat([self.embed(batch.cpu()).float().cpu() for batch in x.split(self.batch_size)])


def as_rgb(images: Tensor) -> Tensor:
    """Grey or colour (n, height, width, channels) as (n, 3, height, width)."""
    if images.dtype != torch.uint8:
        raise TypeError(f"Pictures must be uint8, not {images.dtype}")
    return images.expand(-1, -1, -1, 3).contiguous().permute(0, 3, 1, 2)


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
