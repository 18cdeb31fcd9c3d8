"""A partly hidden copy of the example: inpainting."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fmrun.conditions.condition import Condition, Request, Values
from fmrun.conditions.grids import model_shape, sides_of
from fmrun.conditions.holes import Holes
from fmrun.data.dataset import Dataset
from fmrun.errors import require
from fmrun.flow.flow import Cond


@dataclass(kw_only=True)
class Mask(Condition):
    """The network is told what is known, and where. Each example gets a fresh mask in each epoch."""

    shape: list[int] = field(default_factory=list)  # of an example, in its own units
    channels: int = 0
    is_compressed: bool = False  # whether model space has a coarser grid, as latents do
    modality: Any = field(default=None, repr=False)

    accepts = ("given", "mask")
    needs_request = has_truth = True
    why_no_density = "Under condition=mask an example has another density for each mask."

    def __post_init__(self) -> None:
        self.is_posterior = not (self.modality and self.modality.has_images)

    @property
    def inputs(self) -> dict[str, int]:
        return {"channels": self.channels}

    def fit(self, data: Dataset, device: torch.device) -> dict[str, Any]:
        require(
            not data.codec.columns, "condition=mask needs pictures or an array. For a table, use condition=columns."
        )
        channels, *sides = model_shape(self.modality, data, device)
        return {
            "shape": list(data.x.shape[1:]),
            "channels": channels + 1 if sides else 2 * channels,  # each coordinate of a vector has its own mark
            "is_compressed": bool(sides) and math.prod(sides) < math.prod(sides_of(data.x)),
        }

    def of_examples(self, data: Dataset, device: torch.device) -> Values:
        values = Holes.random(data.x).values(self.modality, device, self.cond)
        return replace(values, keys=np.asarray, varies_over=len(data.x))

    def requested(self, request: Request, device: torch.device) -> Values | None:
        if request.given is None:
            return None
        return Holes.read(request, tuple(self.shape), self.modality).values(self.modality, device, self.cond)

    def cond(self, known: Tensor, hidden: Tensor) -> Cond:
        if self.is_compressed:  # a latent also depends on the pixels around it, so all are drawn
            return {"channels": torch.cat([known, hidden], 1)}
        known = known * (1 - hidden)
        return {"channels": torch.cat([known, hidden], 1), "offset": known, "scale": hidden.expand_as(known)}

    def position(self, cond: Cond) -> Tensor:
        return cond["channels"].flatten(1)
