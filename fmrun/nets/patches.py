"""Signals, images and clips as grids of patches, and back. A patch has the same side along every axis."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor


def patch_size(shape: Sequence[int], patch: int) -> int:
    """The values in one patch of an example (C, *sides)."""
    return shape[0] * patch ** (len(shape) - 1)


def fitting_patch(shape: Sequence[int], *, patches: int, most_positions: int) -> int:
    """The least power of two that cuts (C, *sides) into about so many `patches`, each of `most_positions` at most."""
    patch, axes = 1, len(shape) - 1
    while (2 * patch) ** axes <= most_positions and math.prod(shape[1:]) > 2 * patches * patch**axes:
        patch *= 2
    return patch


def patchify(x: Tensor, patch: int, multiple: int = 1) -> Tensor:
    """(n, C, *sides) to (n, *grid, a patch's values), padded so that `multiple` divides each side of the grid."""
    axes = x.ndim - 2
    padding = [amount for side in x.shape[:1:-1] for amount in (0, -side % (patch * multiple))]
    if any(padding):
        x = F.pad(x, padding)
    for axis in range(axes + 1, 1, -1):
        x = x.unflatten(axis, (-1, patch))
    return x.permute(0, *range(2, x.ndim, 2), *range(3, x.ndim, 2), 1).flatten(axes + 1)


def unpatchify(grid: Tensor, patch: int, *sides: int) -> Tensor:
    """The inverse of `patchify`: (n, *grid, a patch's values) to (n, C, *sides)."""
    axes = len(sides)
    pairs = [each for axis in range(1, axes + 1) for each in (axis, axis + axes)]
    x = grid.unflatten(-1, (*[patch] * axes, -1)).permute(0, -1, *pairs)
    x = x.reshape(*x.shape[:2], *(patch * side for side in grid.shape[1:-1]))
    return x[(..., *(slice(side) for side in sides))]


def grid_waves(grid: Sequence[int], count: int) -> Tensor:
    """Cosines and sines (2, patches, count) of each patch's place along each axis in turn.

    Wavelengths run from four patches to four times the grid. The base of 10,000 that suits text would
    leave most features constant over so few positions.
    """
    index, parts = torch.arange(math.prod(grid))[:, None], []
    for axis, side in enumerate(grid):
        share = len(range(axis, count, len(grid)))
        frequencies = math.pi / 2 * max(grid) ** -(torch.arange(share) / max(1, share - 1))
        parts.append(index // math.prod(grid[axis + 1 :]) % side * frequencies)
    angles = torch.cat(parts, 1)
    return torch.stack([angles.cos(), angles.sin()])
