"""The U-Net's blocks. They map features (n, width, rows, columns), stored channels last, to the same."""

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


class ResidualBlock(nn.Module):
    """Two convolutions, and optionally attention.

    Between the convolutions the embedding (n, embedding_width) shifts the features before their norm or,
    if `scales`, scales and shifts them after it (Dhariwal and Nichol, arXiv 2105.05233).
    """

    def __init__(
        self, inputs: int, width: int, attends: bool, *, embedding_width: int, scales: bool, dropout: float
    ) -> None:
        super().__init__()
        self.scales = scales
        self.first = nn.Sequential(group_norm(inputs), nn.SiLU(), convolution(inputs, width))
        self.modulation = nn.Linear(embedding_width, 2 * width if scales else width)
        self.norm = group_norm(width)
        self.second = nn.Sequential(nn.SiLU(), nn.Dropout(dropout), zeroed(convolution(width, width)))
        self.shortcut = nn.Identity() if inputs == width else nn.Conv2d(inputs, width, 1)
        self.attention = SelfAttention(width) if attends else nn.Identity()

    def forward(self, features: Tensor, embedding: Tensor) -> Tensor:
        hidden = self.first(features)
        modulation = self.modulation(embedding)[..., None, None]
        if self.scales:
            shift, scale = modulation.chunk(2, 1)
            hidden = torch.addcmul(shift, self.norm(hidden), 1 + scale)
        else:
            hidden = self.norm(hidden + modulation)
        return self.attention(self.shortcut(features) + self.second(hidden))


class Upsample(nn.Module):
    """Doubles the resolution, with a 3x3 convolution after that or, if `lean`, a 1x1 before."""

    def __init__(self, inputs: int, width: int, lean: bool) -> None:
        super().__init__()
        self.before = nn.Conv2d(inputs, width, 1) if lean else nn.Identity()
        self.after = nn.Identity() if lean else convolution(inputs, width)

    def forward(self, features: Tensor) -> Tensor:
        # Unlike interpolation, a broadcast has a plain sum as its gradient: repeatable when compiled.
        pixels = self.before(features).permute(0, 2, 3, 1)[:, :, None, :, None]
        doubled = pixels.expand(-1, -1, 2, -1, 2, -1).flatten(3, 4).flatten(1, 2)
        return self.after(doubled.permute(0, 3, 1, 2))
