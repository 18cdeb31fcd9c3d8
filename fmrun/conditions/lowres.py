"""A shrunken copy of the example: super-resolution."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Annotated, Any

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from fmrun.conditions.condition import Condition, Request, Values
from fmrun.conditions.examples import picture_files, read_cases
from fmrun.conditions.grids import Derived, as_examples, channels_first, sides_of, stored_like
from fmrun.conditions.regression import LEAST_SCALE
from fmrun.data.dataset import Dataset
from fmrun.data.images.pictures import picture_size
from fmrun.data.messages import listed, notify
from fmrun.data.pairing import as_size
from fmrun.errors import UserError, require
from fmrun.files import digest
from fmrun.flow.flow import Cond

SMOOTH_CORRECTIONS = 3
VALUES_TO_FIT = 2**19


@dataclass(kw_only=True)
class LowResolution(Condition):
    """Each given value is the mean of a block. The network is told the bicubic enlargement, and draws the rest."""

    factor: Annotated[int, Field(ge=2)]
    shape: list[int] = field(default_factory=list)  # of an example, in its own units
    channels: int = 0  # in model space
    detail: float = 1.0  # the deviation of what the enlargement lacks, in model space
    modality: Any = field(default=None, repr=False)

    accepts = ("given",)
    needs_request = has_truth = True
    why_no_density = "A shrunken copy fixes part of its example, which leaves no density."

    def __post_init__(self) -> None:
        self.is_posterior = not (self.modality and self.modality.has_images)

    @property
    def inputs(self) -> dict[str, int]:
        return {"channels": self.channels}

    def fit(self, data: Dataset, device: torch.device) -> dict[str, Any]:
        require(data.x.ndim in (3, 4), f"condition=lowres needs pictures, fields or signals, not {data.x.shape[1:]}.")
        sides = sides_of(data.x)
        require(
            not any(side % self.factor for side in sides),
            f"condition.factor={self.factor} must divide the examples' size, {as_size(sides)}.",
        )
        some = torch.from_numpy(data.x[data.shuffled()[: 1 + VALUES_TO_FIT // data.x[0].size]])
        x, blurred = (self.modality.encode(each.to(device)) for each in (some, self.enlarged(self.shrunken(some))))
        detail = max(LEAST_SCALE, float(f"{(x - blurred).square().mean().sqrt():.2g}"))
        return {"shape": list(data.x.shape[1:]), "channels": x.shape[1], "detail": detail}

    def of_examples(self, data: Dataset, device: torch.device) -> Values:
        blurred = Derived(data.x, lambda x: self.enlarged(self.shrunken(x)))
        told = as_examples(self.modality, data, blurred, digest(data.fingerprint, "lowres", self.factor), device)
        return self.values(Derived(data.x, self.shrunken), told)

    def requested(self, request: Request, device: torch.device) -> Values | None:
        if request.given is None:
            return None
        x, comes_with = self.read(request.given)
        if list(x.shape[1:]) == self.shape:
            notify(f"given= has the size of the samples, so it is first shrunk by {self.factor}.")
            x = Derived(x, self.shrunken)

        def told(rows: np.ndarray) -> Tensor:
            return self.modality.encode(self.enlarged(torch.from_numpy(x[rows])).to(device))

        return replace(self.values(x, told), comes_with=comes_with)

    def read(self, given: Any) -> tuple[Any, Request]:
        """Cases that are shrunken already, or else whole examples."""
        whole = torch.zeros(1, *self.shape, dtype=torch.uint8 if self.modality.has_images else torch.float32)
        small = tuple(self.shrunken(whole).shape[1:])
        sizes = {file: picture_size(file) for file in picture_files(given)}
        if not sizes:
            with suppress(UserError):
                return read_cases(given, tuple(self.shape), self.modality)
        if set(sizes.values()) <= {small[:2]}:
            return read_cases(given, small, self.modality)
        wrong = [f"{file} is {as_size(size)}" for file, size in sizes.items() if np.less(size, self.shape[:2]).any()]
        require(
            not wrong,
            f"given= needs pictures that are all {as_size(small[:2])}, or all {as_size(self.shape[:2])} or larger, "
            f"but {listed(wrong)}.",
        )
        return read_cases(given, tuple(self.shape), self.modality)

    def position(self, cond: Cond) -> Tensor:
        return cond["channels"].flatten(1)

    def values(self, small: Any, told: Callable[[np.ndarray], Tensor]) -> Values:
        def lookup(rows: np.ndarray) -> Cond:
            blurred = told(rows)
            return {"channels": blurred, "offset": blurred, "scale": torch.full_like(blurred, self.detail)}

        return Values(
            lambda i: i % len(small),
            lookup,
            count=len(small),
            shown=lambda rows: self.enlarged(torch.from_numpy(small[rows]), smooth=False).numpy(),
            finish=lambda rows, samples: self.consistent(samples, torch.from_numpy(small[rows])),
        )

    def shrunken(self, x: Tensor) -> Tensor:
        return stored_like(x, self.block_means(channels_first(x)))

    def enlarged(self, small: Tensor, smooth: bool = True) -> Tensor:
        return stored_like(small, self.interpolated(channels_first(small), smooth))

    def consistent(self, samples: Tensor, small: Tensor) -> Tensor:
        """Corrected by back-projection, so that they shrink to what was given."""
        x, wanted = channels_first(samples), channels_first(small)
        for smooth in [True] * SMOOTH_CORRECTIONS + [False]:
            x = x + self.interpolated(wanted - self.block_means(x), smooth)
        if samples.dtype == torch.uint8:  # clipping would undo a part of that, so each block's shift is bisected
            for step in 2.0 ** np.arange(7, -5, -1):
                x = x + step * self.interpolated((wanted - self.block_means(x.round().clamp(0, 255))).sign(), False)
        return stored_like(samples, x)

    def block_means(self, grid: Tensor) -> Tensor:
        return F.interpolate(grid, [side // self.factor for side in grid.shape[2:]], mode="area")

    def interpolated(self, grid: Tensor, smooth: bool) -> Tensor:
        mode = "nearest" if not smooth else "bicubic" if grid.ndim == 4 else "linear"
        return F.interpolate(grid, scale_factor=self.factor, mode=mode)
