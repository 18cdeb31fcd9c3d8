"""What both U-Nets do to features (n, width, rows, columns), stored channels last."""

import math

import torch
from torch import Tensor, nn

from fmrun.nets.layers import QueryKeyValue, attend, zeroed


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
