"""The levels of the lean U-Net, which is shaped to learn the most in minutes."""

import math
from collections.abc import Sequence
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fmrun.nets.convolutions import SelfAttention, UNetConfig, convolution, doubled, everywhere, group_norm
from fmrun.nets.layers import run, zeroed


class LeanBlock(nn.Module):
    """A convolution that the embedding scales and shifts, then a pointwise one. So shallow a network needs no norms."""

    def __init__(self, axes: int, width: int, embedding_width: int, attends: bool, dropout: float) -> None:
        super().__init__()
        self.first = convolution(axes, width, width)
        self.modulation = nn.Linear(embedding_width, 2 * width)
        self.second = nn.Sequential(nn.SiLU(), nn.Dropout(dropout), zeroed(convolution(axes, width, width, 1)))
        self.attention = SelfAttention(width) if attends else nn.Identity()

    def forward(self, features: Tensor, embedding: Tensor) -> Tensor:
        shift, scale = everywhere(self.modulation(embedding), features).chunk(2, 1)
        return self.attention(features + self.second(torch.addcmul(shift, self.first(features), 1 + scale)))


class Overview(nn.Module):
    """A perceptron over the whole grid. It learns a picture's layout far sooner than attention does."""

    def __init__(self, width: int, positions: int, embedding_width: int) -> None:
        super().__init__()
        channels, hidden = max(1, width // 8), 2 * width
        self.norm = group_norm(width)
        self.squeeze = nn.Linear(width, channels)
        self.gather = nn.Linear(positions * channels, hidden)
        self.modulation = nn.Linear(embedding_width, 2 * hidden)
        self.mix = nn.Linear(hidden, hidden)
        self.scatter = nn.Linear(hidden, positions * channels)
        self.expand = zeroed(nn.Linear(channels, width))

    def forward(self, features: Tensor, embedding: Tensor) -> Tensor:
        grid = self.squeeze(self.norm(features).movedim(1, -1))
        shift, scale = self.modulation(embedding).chunk(2, 1)
        hidden = torch.addcmul(shift, self.gather(grid.flatten(1)), 1 + scale)
        hidden = hidden + self.mix(F.silu(hidden))
        return features + self.expand(self.scatter(F.silu(hidden)).view_as(grid)).movedim(-1, 1)


class LeanLevel(nn.Module):
    """One resolution: blocks, then all coarser levels or else the overview as a residual, then blocks again."""

    def __init__(self, grid: Sequence[int], level: int, embedding_width: int, config: UNetConfig) -> None:
        super().__init__()
        self.checkpointing, axes, positions = config.checkpointing, len(grid), math.prod(grid)
        self.width = width = config.widths[level]
        block = partial(LeanBlock, axes, width, embedding_width, level in config.attention, config.dropout)
        self.position = nn.Parameter(torch.zeros(positions * width))  # flat, so that Muon leaves it alone
        self.down = nn.ModuleList(block() for _ in range(config.blocks))
        self.coarser: LeanLevel | None = None
        if level + 1 < len(config.widths):
            self.coarser = LeanLevel([side // 2 for side in grid], level + 1, embedding_width, config)
            self.downsample = convolution(axes, width, self.coarser.width, stride=2)
            self.upsample = convolution(axes, self.coarser.width, width, 1)
        else:
            self.overview = Overview(width, positions, embedding_width)
        self.up = nn.ModuleList(block() for _ in range(config.blocks))

    def forward(self, features: Tensor, embedding: Tensor) -> Tensor:
        features = features + self.position.view(1, *features.shape[2:], -1).movedim(-1, 1).to(features.dtype)
        for block in self.down:
            features = run(block, features, embedding, checkpointing=self.checkpointing)
        if self.coarser is None:
            features = self.overview(features, embedding)
        else:
            features = features + doubled(self.upsample(self.coarser(self.downsample(features), embedding)))
        for block in self.up:
            features = run(block, features, embedding, checkpointing=self.checkpointing)
        return features
