"""Maps between a dataset's own units and the centred, unit-variance space that models work in."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Protocol, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from fmrun.data.chunks import chunks
from fmrun.errors import require

VALUES_TO_FIT_PIXELS = 2**23
NEGLIGIBLE_ROUNDING = 1e-4  # of a feature's deviation


class Codec(Protocol):
    columns: tuple[str, ...]  # a table's numeric columns, else empty
    label_column: str | None  # the column that a table's classes came from

    def encode(self, x: Tensor) -> Tensor:
        """Rows in their own units -> float32 in model space, where pictures are (n, C, H, W)."""

    def decode(self, x: Tensor) -> Tensor:
        """Model space -> own units: uint8 (n, H, W, C) for pictures, else float32 where that holds them, or float64."""

    @property
    def log_jacobian(self) -> float:
        """log |det d encode / dx| of one example, which takes a log-density to the data's own units."""

    def state(self) -> dict[str, Any]:
        """Plain values, from which `restore_codec` rebuilds the codec."""


class Constant:
    """Numbers that are copied to each device once, because a copy per batch would stall a GPU."""

    def __init__(self, values: np.ndarray) -> None:
        self.values = values
        self.copies: dict[torch.device, Tensor] = {}

    def beside(self, x: Tensor) -> Tensor:
        if x.device not in self.copies:
            with torch.inference_mode(False):  # the copy may outlive sampling and meet autograd
                self.copies[x.device] = torch.tensor(self.values, device=x.device)
        return self.copies[x.device]


def float32_holds(mean: np.ndarray, scale: np.ndarray) -> bool:
    """Whether rounding to float32 is negligible beside every feature's spread, and leaves constants as they are."""
    limits = np.finfo(np.float32)
    reach = np.abs(mean) + 10 * scale
    if (reach > float(limits.max) / 1e6).any():
        return False
    spacing = np.maximum(reach, float(limits.tiny)) * float(limits.eps) / 2
    return bool(np.where(scale > 0, spacing <= NEGLIGIBLE_ROUNDING * scale, mean.astype(np.float32) == mean).all())


class Standardize:
    """(x - mean) / scale in float64. A scale of 0 marks a constant, which decodes to exactly its mean.

    `mean` and `scale` broadcast against one example, each entry covering `repeats` of its values.
    """

    def __init__(
        self,
        mean: ArrayLike,
        scale: ArrayLike,
        columns: Sequence[str] = (),
        label_column: str | None = None,
        repeats: int = 1,
    ) -> None:
        self.mean = Constant(np.array(mean, np.float64))
        self.scale = Constant(np.array(scale, np.float64))
        self.divisor = Constant(np.where(self.scale.values > 0, self.scale.values, np.inf))
        self.columns, self.label_column, self.repeats = tuple(columns), label_column, repeats
        self.dtype = torch.float32 if float32_holds(self.mean.values, self.scale.values) else torch.float64

    @classmethod
    def fit(
        cls,
        x: np.ndarray,
        rows: np.ndarray,
        columns: Sequence[str] = (),
        label_column: str | None = None,
        per_channel: bool = False,
    ) -> Self:
        """Fit each feature of x[rows], or each channel if x is (n, C, H, W). A table's empty cells are passed over."""
        grid = range(2, x.ndim if per_channel or x.ndim == 4 else 0)
        axes, repeats = (0, *grid), math.prod(x.shape[axis] for axis in grid)
        count: Any = len(rows) * repeats
        total: Callable[..., np.ndarray] = np.nansum if columns else np.sum
        # Measuring from the first example keeps constants exact, and large offsets out of the sums.
        origin = x[rows[0]].astype(np.float64)
        origin = origin[(..., *[slice(1)] * len(grid))]
        if columns:
            count = np.maximum(1, sum((~np.isnan(part)).sum(0) for part in chunks(x, rows)))
            for index in np.flatnonzero(np.isnan(origin)):
                origin[index] = np.nan_to_num(np.fmin.reduce(x[rows, index]))
        shift = sum(total(part - origin, axes, keepdims=True)[0] for part in chunks(x, rows)) / count
        mean = origin + shift
        variance = sum(total(np.square(part - mean), axes, keepdims=True)[0] for part in chunks(x, rows)) / count
        require(np.isfinite(variance).all(), "The data's variance overflows float64. Rescale the data.")
        return cls(mean, np.sqrt(variance), columns, label_column, repeats)

    def encode(self, x: Tensor) -> Tensor:
        x = ((x.double() - self.mean.beside(x)) / self.divisor.beside(x)).float()
        return x.contiguous(memory_format=torch.channels_last) if x.ndim == 4 else x

    def decode(self, x: Tensor) -> Tensor:
        return (x.double() * self.scale.beside(x) + self.mean.beside(x)).to(self.dtype)

    @property
    def log_jacobian(self) -> float:
        constant = [self.columns[i] if self.columns else int(i) for i in np.flatnonzero(self.scale.values == 0)]
        require(not constant, f"Data with constant features {constant[:5]} has no density. Leave them out.")
        return -self.repeats * float(np.log(self.scale.values).sum())

    def state(self) -> dict[str, Any]:
        return {
            "name": "standardize",
            "mean": self.mean.values.tolist(),
            "scale": self.scale.values.tolist(),
            "columns": list(self.columns),
            "label_column": self.label_column,
            "repeats": self.repeats,
        }


class Pixels:
    """uint8 (n, H, W, C) <-> (x - mean) / scale as (n, C, H, W), and likewise with frames before H.

    `mean` and `scale` have an entry per channel, or one for all. `Pixels([127.5], [127.5])` gives [-1, 1].
    `log_jacobian` needs `shape`, (H, W, C).
    """

    columns: tuple[str, ...] = ()
    label_column: str | None = None

    def __init__(self, mean: ArrayLike, scale: ArrayLike, shape: Sequence[int] = ()) -> None:
        self.mean = Constant(np.array(mean, np.float32))
        self.scale = Constant(np.array(scale, np.float32))
        self.shape = tuple(shape)

    @classmethod
    def fit(cls, x: np.ndarray, rows: np.ndarray) -> Self:
        """Centre each channel of a sample of x[rows]. One scale for all keeps the colours in proportion."""
        count = min(len(rows), max(64, VALUES_TO_FIT_PIXELS // x[0].size))
        sample = rows[np.arange(count) * len(rows) // count]
        histograms = np.zeros((x.shape[-1], 256))
        for part in chunks(x, sample):
            histograms += [np.bincount(part[..., c].ravel(), minlength=256) for c in range(x.shape[-1])]
        shares, levels = histograms / histograms[0].sum(), np.arange(256)
        mean = (shares * levels).sum(1)
        variance = (shares * np.square(levels - mean[:, None])).sum(1).mean()
        return cls(mean, [math.sqrt(variance) or 1.0], x.shape[1:])

    def encode(self, x: Tensor) -> Tensor:
        return (x.contiguous() - self.mean.beside(x)).div_(self.scale.beside(x)).float().movedim(-1, 1)

    def decode(self, x: Tensor) -> Tensor:
        levels = x.float().movedim(1, -1) * self.scale.beside(x) + self.mean.beside(x)
        return levels.round().clamp(0, 255).to(torch.uint8).contiguous()

    def clamp(self, x: Tensor) -> Tensor:
        """Between black and white, in model space."""
        mean, scale = (each.beside(x).view(-1, *[1] * (x.ndim - 2)) for each in (self.mean, self.scale))
        return x.clamp(-mean / scale, (255 - mean) / scale)

    @property
    def log_jacobian(self) -> float:
        require(self.shape, "A density over pixels needs the pictures' shape: Pixels(mean, scale, (H, W, C)).")
        return -math.prod(self.shape) * float(np.log(self.scale.values.astype(np.float64)).mean())

    def state(self) -> dict[str, Any]:
        return {
            "name": "pixels",
            "mean": self.mean.values.tolist(),
            "scale": self.scale.values.tolist(),
            "shape": list(self.shape),
        }


def restore_codec(state: dict[str, Any]) -> Codec:
    kinds: dict[str, Callable[..., Codec]] = {"standardize": Standardize, "pixels": Pixels}
    require(state["name"] in kinds, f"This version of fmrun has no codec {state['name']!r}. Upgrade fmrun.")
    return kinds[state["name"]](**{key: value for key, value in state.items() if key != "name"})
