"""Examples with hidden parts: those that a user gives, and random ones to train on."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fmrun.conditions.condition import Request, Values
from fmrun.conditions.examples import picture_files, read_array_like, read_cases
from fmrun.conditions.grids import channels_first, laid_out_like, sides_of
from fmrun.data.images.pictures import picture_size, read_picture
from fmrun.data.pairing import as_size, require_same_names, require_same_sizes
from fmrun.errors import UserError, require
from fmrun.flow.flow import Cond
from fmrun.hardware import moved
from fmrun.modalities import Modality
from fmrun.seeds import uniform_by_key

GREY = 128
DARKEST_HIDDEN = 32  # low, so that scaling a picture doesn't smear what is hidden into what is kept
BLOBS_ACROSS = 5
# The shares of random masks that are a box, all but a box, and blobs. The rest are scattered positions.
BOXES, FRAMES, BLOBS = 0.4, 0.1, 0.25


@dataclass(frozen=True)
class Holes:
    x: np.ndarray  # in their own units. Key k means example k modulo their number
    hidden: Callable[[np.ndarray], Tensor]  # by key, bool (n, 1 or channels, *sides)
    comes_with: Request | None = None

    @classmethod
    def random(cls, x: np.ndarray) -> Holes:
        sides = sides_of(x)
        return cls(x, lambda keys: random_masks(keys, sides, only_scattered=x.ndim == 2))

    @classmethod
    def read(cls, request: Request, shape: tuple[int, ...], modality: Modality, by_channel: bool = False) -> Holes:
        """`by_channel` allows a position to be hidden in only some of its channels."""
        x, comes_with = read_cases(request.given, shape, modality, may_be_empty=True)
        hidden = torch.tensor(False) if request.mask is None else torch.from_numpy(read_masks(request, x))
        if x.dtype.kind == "f":
            hidden = hidden | channels_first(torch.from_numpy(np.isnan(x)))
        require(
            hidden.any(),
            "Nothing of given= is hidden. Give mask=FILE, which is white or true where to draw, or put NaN there.",
        )
        if not by_channel:
            require((hidden == hidden[:, :1]).all(), "This model needs all the channels of a position hidden, or none.")
            hidden = hidden[:, :1]
        return cls(x, lambda keys: hidden[keys % len(hidden)], comes_with)

    def values(self, modality: Modality, device: torch.device, cond: Callable[[Tensor, Tensor], Cond]) -> Values:
        """`cond` takes what is known, and the share of each position that is hidden, both in model space."""

        def shown(keys: np.ndarray) -> np.ma.MaskedArray:
            x = torch.from_numpy(self.x[keys % len(self.x)])
            return np.ma.array(x.numpy(), mask=laid_out_like(x, self.hidden(keys)).expand(x.shape).numpy())

        def lookup(keys: np.ndarray) -> Cond:
            known = modality.encode(moved(torch.from_numpy(shown(keys).filled(self.filler)), device))
            hidden = moved(self.hidden(keys), device).float()
            return cond(known, hidden[:, 0] if known.ndim == 2 else F.interpolate(hidden, known.shape[2:], mode="area"))

        values = Values(
            lambda i: i % len(self.x), lookup, given=lambda keys: np.ma.filled(shown(keys).astype(np.float64), np.nan)
        )
        return replace(values, count=len(self.x), shown=shown, comes_with=self.comes_with)

    @property
    def filler(self) -> int:
        return GREY if self.x.dtype == np.uint8 else 0


def random_masks(keys: np.ndarray, sides: tuple[int, ...], only_scattered: bool = False) -> Tensor:
    """bool (n, 1, *sides), each of which depends on its key alone, and hides something."""
    axes, coarse = len(sides), [BLOBS_ACROSS] * len(sides)
    counts = [1, 1, axes, axes, math.prod(coarse), math.prod(sides)]
    kind, rate, starts, lengths, blobs, noise = torch.from_numpy(uniform_by_key(keys, sum(counts))).split(counts, 1)
    hidden = noise < rate
    if not only_scattered:
        # Boxes may reach past the edges, so that halves and borders are learned too.
        starts, lengths = 0.9 * starts[..., None] - 0.3, 0.25 + lengths[..., None]
        places = torch.stack(torch.meshgrid(*((torch.arange(side) + 0.5) / side for side in sides), indexing="ij"))
        box = ((starts <= places.flatten(1)) & (places.flatten(1) <= starts + lengths)).all(1)
        blobs = F.interpolate(blobs.view(-1, 1, *coarse), sides, mode=("linear", "bicubic", "trilinear")[axes - 1])
        choices = (BOXES + FRAMES + BLOBS, blobs.flatten(1) < 0.2 + 0.5 * rate), (BOXES + FRAMES, ~box), (BOXES, box)
        for bound, choice in choices:
            hidden = torch.where(kind < bound, choice, hidden)
    hidden |= ~hidden.any(1, keepdim=True) & (noise == noise.amin(1, keepdim=True))
    return hidden.view(-1, 1, *sides)


def read_masks(request: Request, x: np.ndarray) -> np.ndarray:
    """bool (1 or n, 1 or channels, *sides), from an array, a picture, or a folder with the cases' names."""
    sides, files = sides_of(x), picture_files(request.mask)
    masks = mask_pictures(request, files, sides) if files else mask_arrays(request.mask, x)
    require(
        len(masks) in (1, len(x)),
        f"mask= has {len(masks):,} masks, and given= has {len(x):,} cases. Give one for all, or one for each.",
    )
    return masks


def mask_pictures(request: Request, files: list[str], sides: tuple[int, ...]) -> np.ndarray:
    """A picture hides the same part of each frame of a clip."""
    require(len(sides) >= 2, "mask= is a picture, and these examples aren't. Give an array.")
    *frames, height, width = sides
    cases, mask = picture_files(request.given), Path(request.mask).resolve()
    if mask.is_dir() and cases and Path(request.given).is_dir():
        require_same_names(Path(request.given).resolve(), cases, mask, files)
    if cases and len(files) in (1, len(cases)):
        require_same_sizes(cases, files * (len(cases) // len(files)))
    for file in () if cases else files:
        size = picture_size(file)
        require(size == (height, width), f"The mask {file} is {as_size(size)}, and the cases are {height}x{width}.")
    masks = (read_picture(file, height, width, 1)[..., 0] >= DARKEST_HIDDEN for file in files)
    return np.stack([np.tile(mask, (1, *frames, 1, 1)) for mask in masks])


def mask_arrays(mask: Any, x: np.ndarray) -> np.ndarray:
    """With or without an axis of cases, and one of channels."""
    found, sides = read_array_like(mask, "mask")[0] != 0, sides_of(x)
    one_channel = (*sides, 1) if x.dtype == np.uint8 else (1, *sides)
    for shape in (sides, one_channel, x.shape[1:]):
        if shape in (found.shape, found.shape[1:]):
            masks = found.reshape(-1, *shape)
            return masks[:, None] if shape == sides else np.moveaxis(masks, -1 if x.dtype == np.uint8 else 1, 1)
    raise UserError(f"mask= has the shape {list(found.shape)}, but each mask must be {list(sides)}.")
