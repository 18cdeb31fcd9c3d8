"""A picture, field or signal that belongs to each example, and has its size."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fmrun.conditions.condition import Request, Values
from fmrun.conditions.examples import picture_files, read_array_like, read_cases
from fmrun.conditions.grids import as_examples, channels_first, model_shape, sides_of
from fmrun.data.array import read_paired
from fmrun.data.chunks import checksum
from fmrun.data.dataset import Dataset
from fmrun.data.layouts import as_uint8
from fmrun.data.pairing import as_size
from fmrun.errors import UserError, require
from fmrun.files import digest
from fmrun.modalities import Fields, Modality, Pictures

VALUES_TO_FIT = 2**22


@dataclass
class PairedPictures:
    """They may have other channels than the examples, so they have their own scaling. Latents are the exception."""

    modality: Modality
    shape: list[int]  # of one, in its own units
    is_8_bit: bool
    channels: int  # in model space
    mean: list[float] | None = None  # by channel; None leaves the encoding to the modality
    scale: list[float] | None = None

    @staticmethod
    def fit(modality: Modality, data: Dataset, partners: np.ndarray, device: torch.device) -> dict[str, Any]:
        c = on_grid(partners, sides_of(data.x))
        found = {"shape": list(c.shape[1:]), "is_8_bit": c.dtype == np.uint8}
        channels, *sides = model_shape(modality, data, device)
        if tuple(sides) != sides_of(data.x):
            require(c.dtype == np.uint8, f"In latents, paired pictures must be uint8, and these are {c.dtype}.")
            return found | {"channels": channels}
        some = channels_first(torch.from_numpy(c[data.shuffled()[: 1 + VALUES_TO_FIT // c[0].size]])).double()
        scale, mean = torch.std_mean(some.transpose(0, 1).flatten(1), 1, correction=0)
        return found | {"channels": len(mean), "mean": mean.tolist(), "scale": scale.where(scale > 0, 1).tolist()}

    @property
    def inputs(self) -> dict[str, int]:
        return {"channels": self.channels}

    def of_examples(self, data: Dataset, partners: np.ndarray, device: torch.device) -> Values:
        c = self.checked(partners)
        if self.mean is None:
            return self.values(c, as_examples(self.modality, data, c, digest("paired", checksum(c)), device))
        return self.values(c, lambda rows: self.encode(torch.from_numpy(c[rows])))

    def requested(self, request: Request, device: torch.device) -> Values:
        if picture_files(request.given):
            require(self.is_8_bit, "given= holds picture files, and this model is given arrays of floats.")
            c, comes_with = read_cases(request.given, tuple(self.shape), Pictures())
        else:
            x, comes_with = read_array_like(request.given, "given")
            paired = read_paired(Path(request.given)) if isinstance(request.given, str) else None
            c = self.checked(x if paired is None else paired)
        values = self.values(c, lambda rows: self.encode(torch.from_numpy(c[rows]).to(device)))
        return replace(values, comes_with=comes_with)

    def checked(self, c: np.ndarray) -> np.ndarray:
        sides = tuple(self.shape[:-1] if self.is_8_bit else self.shape[1:])
        c = c[None] if list(c.shape) == self.shape or c.shape == sides else c
        converted = as_uint8(c) if self.is_8_bit and c.dtype != np.uint8 else c if self.is_8_bit else c.astype(float)
        if converted is None:
            raise UserError(f"This model is given uint8 pictures, from 0 to 255, and these are {c.dtype}.")
        c = on_grid(converted, sides)
        require(
            list(c.shape[1:]) == self.shape, f"Each case must have the shape {self.shape}, not {list(c.shape[1:])}."
        )
        return c

    def encode(self, c: Tensor) -> Tensor:
        if self.mean is None:
            return self.modality.encode(c)
        mean, scale = (torch.tensor(each, dtype=torch.float64, device=c.device) for each in (self.mean, self.scale))
        return ((channels_first(c).movedim(1, -1) - mean) / scale).float().movedim(-1, 1)

    def values(self, c: np.ndarray, told: Callable[[np.ndarray], Tensor]) -> Values:
        def shown(rows: np.ndarray) -> np.ndarray:
            return c[rows] if self.is_8_bit or c.ndim != 4 else Fields().as_pictures(c[rows])  # on their own scale

        return Values(lambda i: i % len(c), lambda rows: {"channels": told(rows)}, count=len(c), shown=shown)


def on_grid(c: np.ndarray, sides: tuple[int, ...]) -> np.ndarray:
    """With an axis of channels where fmrun keeps it: last for uint8, and else first."""
    usual, other = (-1, 1) if c.dtype == np.uint8 else (1, -1)
    for arranged in (np.expand_dims(c, usual), c, np.moveaxis(c, other, usual)) if c.ndim > 1 else ():
        if arranged.ndim == 2 + len(sides) and sides_of(arranged) == sides:
            return arranged if c.dtype.kind == "f" or c.dtype == np.uint8 else arranged.astype(np.float32)
    raise UserError(f"The paired examples have the shape {list(c.shape[1:])}, but their size must be {as_size(sides)}.")
