"""What both U-Nets share: their settings, and layers on features (n, width, *grid), stored channels last."""

import math
from collections.abc import Sequence
from typing import Annotated, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from fmrun.nets.config import Depth, NetworkConfig, Width, check, round_up
from fmrun.nets.layers import QueryKeyValue, attend, zeroed
from fmrun.nets.patches import fitting_patch, patch_size

# By the number of axes. torch has no layout with channels last for one axis.
CONVOLUTIONS: dict[int, type[nn.Conv1d | nn.Conv2d | nn.Conv3d]] = {1: nn.Conv1d, 2: nn.Conv2d, 3: nn.Conv3d}
CHANNELS_LAST = {1: torch.contiguous_format, 2: torch.channels_last, 3: torch.channels_last_3d}
FINEST, COARSEST = {1: 16, 2: 256, 3: 256}, {1: 8, 2: 64, 3: 64}  # positions in a level, roughly


class UNetConfig(NetworkConfig):
    layout: Literal["lean", "ddpm"]
    patch: Width | None
    width: Width | None
    multipliers: Annotated[Sequence[Depth], Field(min_length=1, max_length=12)] | None
    blocks: Depth
    attention: Sequence[int]
    checkpointing: bool

    def fit_to_grid(self, shape: Sequence[int], least_width: int) -> tuple[int, int]:
        """(patch, width), choosing whatever the size leaves open."""
        patch = self.fill("patch", usual_patch(shape))
        width = self.fill("width", max(least_width, carrying_width(shape, patch)))
        check("width", width, width % 4 == 0, "a multiple of 4")
        axes = len(shape) - 1
        halvings = max(1, round(math.log2(math.prod(shape[1:]) / (COARSEST[axes] * patch**axes)) / axes))
        self.multipliers = list(self.fill("multipliers", [1] + [2] * halvings))
        self.attention, levels = list(self.attention), list(range(len(self.multipliers)))
        valid = set(self.attention) <= set(levels)
        check("attention", self.attention, valid, f"a list of levels out of {levels}, where 0 is the finest")
        return patch, width

    @property
    def widths(self) -> list[int]:
        """Of each level, finest first."""
        assert self.width and self.multipliers
        return [self.width * multiplier for multiplier in self.multipliers]


def usual_patch(shape: Sequence[int]) -> int:
    # A signal may have dozens of channels, and the width that its patches need costs more than their length saves.
    most_positions = min(16, 24 // shape[0]) if len(shape) == 2 else 16
    return fitting_patch(shape, patches=FINEST[len(shape) - 1], most_positions=most_positions)


def carrying_width(shape: Sequence[int], patch: int) -> int:
    """Features narrower than this can't carry a patch's noise to the output."""
    return round_up(4 / 3 * patch_size(shape, patch), 16)


def channels_last(network: nn.Module, axes: int = 2) -> None:
    network.to(memory_format=CHANNELS_LAST[axes])


def convolution(axes: int, inputs: int, width: int, kernel: int = 3, stride: int = 1) -> nn.Module:
    return CONVOLUTIONS[axes](inputs, width, kernel, stride, padding=kernel // 2)


def everywhere(vectors: Tensor, features: Tensor) -> Tensor:
    """(n, width), shaped to apply at each position of the features."""
    return vectors.view(*vectors.shape, *[1] * (features.ndim - 2))


def group_norm(width: int) -> nn.GroupNorm:
    """Up to 32 groups, of at least four channels."""
    return nn.GroupNorm(math.gcd(32, width // 4), width)


class SelfAttention(nn.Module):
    """Every position attends to every other, in heads about 64 wide."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = group_norm(width)
        self.query_key_value = QueryKeyValue(width, heads=math.gcd(width, max(1, width // 64)))
        self.projection = zeroed(nn.Linear(width, width))

    def forward(self, features: Tensor) -> Tensor:
        tokens = self.norm(features).movedim(1, -1).flatten(1, -2)  # No copy, with channels last.
        update = self.projection(attend(*self.query_key_value(tokens)))
        return features + update.unflatten(1, features.shape[2:]).movedim(-1, 1)


def doubled(features: Tensor) -> Tensor:
    # Interpolation's gradient isn't repeatable when compiled, and a broadcast's is ten times slower.
    grid = features.movedim(1, -1)
    for axis in range(features.ndim - 2, 0, -1):
        grid = torch.stack([grid] * 2, axis + 1).flatten(axis, axis + 1)
    return grid.movedim(-1, 1)
