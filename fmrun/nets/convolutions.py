"""What both U-Nets share: their settings, and layers on features (n, width, rows, columns), stored channels last."""

import math
from collections.abc import Sequence
from typing import Annotated, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from fmrun.nets.config import Depth, NetworkConfig, Width, check, round_up
from fmrun.nets.layers import QueryKeyValue, attend, zeroed
from fmrun.nets.patches import fitting_patch


class UNetConfig(NetworkConfig):
    layout: Literal["lean", "ddpm"]
    patch: Width | None
    width: Width | None
    multipliers: Annotated[Sequence[Depth], Field(min_length=1, max_length=12)] | None
    blocks: Depth
    attention: Sequence[int]
    checkpointing: bool

    def fit_to_image(self, shape: Sequence[int], least_width: int) -> tuple[int, int]:
        """(patch, width), choosing whatever the size leaves open."""
        patch = self.fill("patch", fitting_patch(shape, side=16, largest=4))
        # Features narrower than their patch can't carry that patch's noise to the output.
        width = self.fill("width", max(least_width, round_up(4 / 3 * shape[0] * patch**2, 16)))
        check("width", width, width % 4 == 0, "a multiple of 4")
        halvings = max(1, round(math.log2(shape[1] * shape[2] / (8 * patch) ** 2) / 2))  # Down to about 8x8.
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


def channels_last(network: nn.Module) -> None:
    network.to(memory_format=torch.channels_last)


def convolution(inputs: int, width: int, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, width, 3, stride, padding=1)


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
        tokens = self.norm(features).permute(0, 2, 3, 1).flatten(1, 2)  # No copy, with channels last.
        update = self.projection(attend(*self.query_key_value(tokens)))
        return features + update.unflatten(1, features.shape[2:]).permute(0, 3, 1, 2)


def doubled(features: Tensor) -> Tensor:
    # Interpolation's gradient isn't repeatable when compiled, and a broadcast's is ten times slower.
    rows = torch.stack([features.permute(0, 2, 3, 1)] * 2, 3).flatten(2, 3)
    return torch.stack([rows] * 2, 2).flatten(1, 2).permute(0, 3, 1, 2)
