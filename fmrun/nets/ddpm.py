"""The levels of DDPM's U-Net (Ho et al., arXiv 2006.11239)."""

from functools import partial

import torch
from torch import Tensor, nn

from fmrun.nets.convolutions import SelfAttention, UNetConfig, convolution, doubled, everywhere, group_norm
from fmrun.nets.layers import run, zeroed


class ResidualBlock(nn.Module):
    """Two convolutions, between which the embedding shifts the features, and optionally attention."""

    def __init__(
        self, axes: int, inputs: int, width: int, attends: bool, *, embedding_width: int, dropout: float
    ) -> None:
        super().__init__()
        self.first = nn.Sequential(group_norm(inputs), nn.SiLU(), convolution(axes, inputs, width))
        self.shift = nn.Linear(embedding_width, width)
        self.second = nn.Sequential(
            group_norm(width), nn.SiLU(), nn.Dropout(dropout), zeroed(convolution(axes, width, width))
        )
        self.shortcut = nn.Identity() if inputs == width else convolution(axes, inputs, width, 1)
        self.attention = SelfAttention(width) if attends else nn.Identity()

    def forward(self, features: Tensor, embedding: Tensor) -> Tensor:
        hidden = self.first(features) + everywhere(self.shift(embedding), features)
        return self.attention(self.shortcut(features) + self.second(hidden))


class Level(nn.Module):
    """One resolution: blocks on the way down, all coarser levels or else the middle, blocks on the way up.

    The level's input and each block's output on the way down are concatenated to the input of one on the way up.
    """

    def __init__(self, axes: int, inputs: int, level: int, embedding_width: int, config: UNetConfig) -> None:
        super().__init__()
        self.checkpointing = config.checkpointing
        self.width = rising = width = config.widths[level]
        attends = level in config.attention
        block = partial(ResidualBlock, axes, embedding_width=embedding_width, dropout=config.dropout)
        skips = [inputs] + [width] * config.blocks
        self.down = nn.ModuleList(block(skip, width, attends) for skip in skips[:-1])
        self.coarser: Level | None = None
        if level + 1 < len(config.widths):
            self.downsample = convolution(axes, width, width, stride=2)
            self.coarser = Level(axes, width, level + 1, embedding_width, config)
            rising = self.coarser.width
            self.upsample = convolution(axes, rising, rising)
        else:
            self.middle = nn.ModuleList([block(width, width, True), block(width, width, False)])
        joined = [rising + width] + [width + skip for skip in skips[-2::-1]]
        self.up = nn.ModuleList(block(channels, width, attends) for channels in joined)

    def forward(self, features: Tensor, embedding: Tensor) -> Tensor:
        apply = partial(run, checkpointing=self.checkpointing)
        skips = [features]
        for block in self.down:
            features = apply(block, features, embedding)
            skips.append(features)
        if self.coarser is None:
            for block in self.middle:
                features = apply(block, features, embedding)
        else:
            features = self.upsample(doubled(self.coarser(self.downsample(features), embedding)))
        for block in self.up:
            features = apply(block, torch.cat([features, skips.pop()], 1), embedding)
        return features
