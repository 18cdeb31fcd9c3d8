"""Images as grids of patches, and back."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor


def fitting_patch(shape: Sequence[int], *, side: int, largest: int) -> int:
    """The smallest power of two, up to `largest`, that leaves a (C, H, W) image about side^2 patches."""
    patch = 1
    while patch < largest and shape[1] * shape[2] > 2 * (side * patch) ** 2:
        patch *= 2
    return patch


def patchify(images: Tensor, patch: int, multiple: int = 1) -> Tensor:
    """(n, C, H, W) to (n, rows, columns, patch^2 C), padded so that `multiple` divides rows and columns."""
    height, width = images.shape[2:]
    below, right = -height % (patch * multiple), -width % (patch * multiple)
    if below or right:
        images = F.pad(images, (0, right, 0, below))
    grid = images.unflatten(3, (-1, patch)).unflatten(2, (-1, patch))
    return grid.permute(0, 2, 4, 3, 5, 1).flatten(3)


def unpatchify(grid: Tensor, patch: int, height: int, width: int) -> Tensor:
    """The inverse of `patchify`: (n, rows, columns, patch^2 C) to (n, C, height, width)."""
    images = grid.unflatten(3, (patch, patch, -1)).permute(0, 5, 1, 3, 2, 4).flatten(4).flatten(2, 3)
    return images[:, :, :height, :width]


def grid_waves(rows: int, columns: int, count: int) -> Tensor:
    """Cosines and sines (2, rows columns, count) of each patch's row, then of its column.

    Wavelengths run from four patches to four times the grid. The base of 10,000 that suits text would
    leave most features constant over so few positions.
    """
    steps = torch.arange(count // 2) / max(1, count // 2 - 1)
    frequencies = math.pi / 2 * max(rows, columns) ** -steps
    index = torch.arange(rows * columns)[:, None]
    angles = torch.cat([index // columns * frequencies, index % columns * frequencies], 1)
    return torch.stack([angles.cos(), angles.sin()])
