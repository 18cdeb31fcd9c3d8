"""A U-Net in two layouts: that of DDPM (Ho et al., arXiv 2006.11239), and a lean one for short runs."""

import math
from collections.abc import Sequence
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fmrun.nets.conditioner import Condition, Conditioner
from fmrun.nets.convolutions import ResidualBlock, Upsample, convolution, group_norm
from fmrun.nets.layers import run, zeroed
from fmrun.nets.options import (
    Options,
    check,
    check_choice,
    check_counts,
    check_dropout,
    check_flags,
    check_image,
    fill,
    is_count,
    resolve,
    round_up,
)
from fmrun.nets.patches import fitting_patch, patchify, unpatchify

LEAN: Options = {"layout": "lean", "attention": [], "dropout": 0.0}
SIZES: dict[str, Options] = {
    "tiny": {"blocks": 1, **LEAN},
    "small": {"blocks": 1, **LEAN},
    "base": {"blocks": 2, **LEAN},
    "cifar": {
        "layout": "ddpm", "patch": 1, "width": 128, "multipliers": [1, 2, 2, 2], "blocks": 2,
        "attention": [1], "dropout": 0.1,
    },
}  # fmt: skip
LEAST_WIDTH = {"tiny": 32, "small": 48, "base": 96, "cifar": 128}


class Level(nn.Module):
    """One resolution: blocks on the way down, all coarser levels or else the middle, blocks on the way up.

    In the `ddpm` layout the level's input and each block's output are concatenated to the input of a
    block on the way up. The `lean` layout adds its skips instead, and has fewer blocks.
    """

    def __init__(self, inputs: int, level: int, embedding_width: int, options: Options) -> None:
        super().__init__()
        self.lean, self.checkpointing = options["layout"] == "lean", options["checkpointing"]
        self.width = width = options["width"] * options["multipliers"][level]
        attends, blocks = level in options["attention"], options["blocks"]
        block = partial(ResidualBlock, embedding_width=embedding_width, scales=self.lean, dropout=options["dropout"])
        skips = [inputs] + [width] * blocks
        self.down = nn.ModuleList(block(skip, width, attends) for skip in skips[:-1])
        self.coarser: Level | None = None
        if level + 1 < len(options["multipliers"]):
            self.downsample = convolution(width, width, stride=2)
            self.coarser = Level(width, level + 1, embedding_width, options)
            rising = width if self.lean else self.coarser.width
            self.upsample = Upsample(self.coarser.width, rising, self.lean)
        else:
            rising = width
            self.middle = nn.ModuleList(block(width, width, i == 0) for i in range(1 if self.lean else 2))
        joined = [width] * blocks if self.lean else [rising + width] + [width + s for s in skips[-2::-1]]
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
            features = self.upsample(self.coarser(self.downsample(features), embedding))
        for block in self.up:
            features = features + skips.pop() if self.lean else torch.cat([features, skips.pop()], 1)
            features = apply(block, features, embedding)
        return features


class UNet(nn.Module):
    """Maps x (n, C, H, W), t (n,) and a condition to (n, outputs C, H, W)."""

    def __init__(
        self,
        shape: Sequence[int],
        *,
        outputs: int = 1,
        classes: int = 0,
        text_width: int = 0,
        size: str = "tiny",
        layout: str | None = None,
        patch: int | None = None,
        width: int | None = None,
        multipliers: Sequence[int] | None = None,
        blocks: int | None = None,
        attention: Sequence[int] | None = None,
        dropout: float | None = None,
        checkpointing: bool = False,
    ) -> None:
        super().__init__()
        check_image("unet", shape)
        self.options = resolve(
            SIZES, size, layout=layout, patch=patch, width=width, multipliers=multipliers, blocks=blocks,
            attention=attention, dropout=dropout, checkpointing=checkpointing,
        )  # fmt: skip
        fit_to_image(self.options, shape, LEAST_WIDTH[size])
        self.patch, width = self.options["patch"], self.options["width"]
        self.reduction = 2 ** (len(self.options["multipliers"]) - 1)
        values = shape[0] * self.patch**2
        embedding_width = (2 if self.options["layout"] == "lean" else 4) * width

        self.conditioner = Conditioner(embedding_width, classes, text_width, time_features=width)
        self.stem = convolution(values, width)
        self.levels = Level(width, 0, embedding_width, self.options)
        finest = self.levels.width
        self.head = nn.Sequential(group_norm(finest), nn.SiLU(), zeroed(convolution(finest, outputs * values)))

    def forward(self, x: Tensor, t: Tensor, cond: Condition) -> Tensor:
        embedding = F.silu(self.conditioner(t, cond))
        patches = patchify(x, self.patch, self.reduction).permute(0, 3, 1, 2)
        features = self.stem(patches).contiguous(memory_format=torch.channels_last)
        patches = self.head(self.levels(features, embedding))
        return unpatchify(patches.permute(0, 2, 3, 1), self.patch, x.shape[2], x.shape[3]).to(x.dtype)


def fit_to_image(options: Options, shape: Sequence[int], least_width: int) -> None:
    """Check a U-Net's options, and choose those that its size leaves open."""
    check_choice("layout", options["layout"], ("lean", "ddpm"))
    check_counts(options, "patch", "width", "blocks")
    check_flags(options, "checkpointing")
    check_dropout(options["dropout"])
    patch = fill(options, "patch", fitting_patch(shape, side=16, largest=4))
    # Features narrower than their patch can't carry that patch's noise to the output.
    width = fill(options, "width", max(least_width, round_up(4 / 3 * shape[0] * patch**2, 16)))
    check("width", width, width % 4 == 0, "a multiple of 4")

    halvings = max(1, round(math.log2(shape[1] * shape[2] / (8 * patch) ** 2) / 2))  # Down to about 8x8.
    multipliers = fill(options, "multipliers", [1] + [2] * halvings)
    valid = isinstance(multipliers, Sequence) and multipliers and all(map(is_count, multipliers))
    check("multipliers", multipliers, valid, "a list of positive whole numbers, such as [1,2,2]")
    attention, levels = options["attention"], list(range(len(multipliers)))
    valid = isinstance(attention, Sequence) and all(level in levels for level in attention)
    check("attention", attention, valid, f"a list of levels out of {levels}, where 0 is the finest")
    options.update(multipliers=list(multipliers), attention=list(attention))
